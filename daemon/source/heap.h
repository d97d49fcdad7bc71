/*
 * The source of the heap. A sampled block is a sample that weighs the bytes that it stands for.
 * When it is freed, that is a row of the event `freed`, which finds it by its time.
 */
#pragma once

#include "source/bpf_samples.h"

struct source *heap_new(struct source base, struct source *bpf_samples);
