/*
 * Asks the kernel for the name of one of its addresses, through kernel_names.bpf.c. Printing all of
 * /proc/kallsyms takes it as long as some ten thousand such questions.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What the program and the daemon share. */
struct kernel_question {
    uint64_t address; /* if it is 0, it is wanted for the name in `text` */
    char text[1024];  /* "name+0xOFFSET/0xSIZE [module]", or just the address if it has no name */
};

struct kernel_name {
    uint64_t start;
    char name[sizeof((struct kernel_question){0}.text)]; /* "" if there is none */
    char owner[64];                                      /* "[module]", or "" */
};

/* Until this is called, no program is loaded: whoever records without BPF may have a reason. */
void kernel_names_allow(void);
/* False if the kernel cannot be asked. Any thread may call it. */
bool kernel_names_find(uint64_t address, struct kernel_name *found);
