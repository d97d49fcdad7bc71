/*
 * The source that tells apart the threads behind inherited counters. Reading one gives the sum of
 * its thread and all its descendants, and each descendant reports its own count when it exits. So
 * while none is left, the rest is the thread's own. Threads that are still running can be told
 * apart only by a counter of their own, which is opened if the plan asks. What belongs to no
 * one yet is added without a task, and taken back from there once its owner is known.
 */
#pragma once

#include "source/source.h"

struct source *task_counts_new(struct source base);
