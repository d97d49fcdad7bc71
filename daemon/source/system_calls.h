/* The source of system calls. Each is a sample at its return that weighs its length, and is marked.
 */
#pragma once

#include "source/bpf_samples.h"

struct source *system_calls_new(struct source base, struct source *bpf_samples);
