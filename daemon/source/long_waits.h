/*
 * The source of off-CPU time with a least length. BPF chooses the waits, and tells each once it has
 * ended (bpf/waits.bpf.h). Its user stack comes apart from that, before or after. What has passed
 * of a wait that lasts is claimed each second, with the stack read where it lies.
 */
#pragma once

#include "source/bpf_samples.h"

struct source *long_waits_new(struct source base, struct source *bpf_samples);
