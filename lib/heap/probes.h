/* What the preloaded library, the daemon and pmcctl agree on. */
#pragma once

#define HEAP_STEM "libpmcd-heap"
#define HEAP_LIBRARY HEAP_STEM ".so"
/*
 * A copy that only pmcctl's commands preload. A probe on it can be set for all processes at once,
 * so that no child is late, and yet it touches no service.
 */
#define HEAP_LIBRARY_OF_COMMANDS HEAP_STEM "-launched.so"
/* In a program's environment: the samples a second that each thread may take. */
#define HEAP_RATE "PMCD_HEAP_HZ"

/* Its two USDT probes. Their arguments are in the registers of a function's first two. */
#define HEAP_PROVIDER "pmcd"
#define HEAP_SAMPLED "sampled" /* a block's address, and the bytes that it stands for */
#define HEAP_FREED "freed"     /* such a block's address */
