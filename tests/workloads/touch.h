#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "spin.h"

/* Causes exactly so many page faults. */
SEPARATE static void touch_pages(long count)
{
    long page = sysconf(_SC_PAGESIZE);
    char *memory =
        mmap(NULL, count * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, count * page, MADV_NOHUGEPAGE);
    for (long i = 0; i < count; i++)
        ((volatile char *)memory)[i * page] = 1;
    munmap(memory, count * page);
}
