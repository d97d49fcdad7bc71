/* Code that is made at run time, and the perf map that names it. */
#pragma once

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "spin.h"

/* Sets up a frame, calls its second argument with its first, and returns. */
typedef void generated_function(long, void (*)(long));
#ifdef __x86_64__
static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3};
#else
static const unsigned code[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0};
#endif

static inline generated_function *generate(void)
{
    char *memory =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(memory, code, sizeof(code));
    __builtin___clear_cache(memory, memory + sizeof(code));
    return (generated_function *)memory;
}

/* The same in a file, as a JIT has it that may not execute what it can write. */
static inline generated_function *generate_in(int fd, int flags)
{
    if (write(fd, code, sizeof(code)) != sizeof(code))
        exit(1);
    return (generated_function *)mmap(NULL, 4096, PROT_READ | PROT_EXEC, flags, fd, 0);
}

static inline FILE *open_perf_map(void)
{
    char path[32];
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "a");
    if (!map)
        exit(1);
    return map;
}

static inline void describe(FILE *map, generated_function *function, const char *name)
{
    fprintf(map, "%lx %zx %s\n", (unsigned long)function, sizeof(code), name);
}
