/*
 * The kernel's code as it comes and goes. BPF programs are known by their exact ranges and times.
 * Modules become a new module of ours whenever their list changes, so that their names are asked
 * for again and no address keeps an old one.
 */
#pragma once

#include "model/space.h"
#include "pmu/ring.h"

/* Not watching when zeroed. */
struct kernel_code {
    uint64_t text_start; /* 0 if hidden */
    uint64_t core_size;
    struct module *loadable;
    uint64_t modules_hash;
    int64_t uevents;
    bool rings_are_dead;  /* for the caller to set, when a CPU has been offline */
    bool modules_checked; /* in this pass */
    struct space programs;
    VEC(struct ring) rings;
};

void kernel_code_watch(struct kernel_code *code);
void kernel_code_unwatch(struct kernel_code *code);
void kernel_code_release(struct kernel_code *code);
/* Stands for all but the core and BPF programs, as they are in this pass. */
struct module *kernel_code_loadable(struct kernel_code *code);
/* Call once a pass, before its samples. */
void kernel_code_update(struct kernel_code *code, uint8_t scratch[RING_LARGEST_RECORD]);
struct code_address kernel_code_locate(struct kernel_code *code, uint64_t address, int64_t time);
