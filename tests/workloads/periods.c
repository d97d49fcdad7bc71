/* periods CHILDREN: page faults in one long child, and then in so many brief ones. */
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

enum { PAGES = 200 };

#define TOUCHER(name)                                                                             \
    SEPARATE static void name(long rounds)                                                        \
    {                                                                                             \
        long page = sysconf(_SC_PAGESIZE);                                                        \
        char *memory =                                                                            \
            mmap(NULL, PAGES * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); \
        for (long round = 0; round < rounds; round++) {                                           \
            for (long i = 0; i < PAGES; i++)                                                      \
                ((volatile char *)memory)[i * page] = 1;                                          \
            madvise(memory, PAGES *page, MADV_DONTNEED);                                          \
        }                                                                                         \
    }

TOUCHER(touch_many)
TOUCHER(touch_few)

int main(int argc, char **argv)
{
    long children = number_argument(argc, argv, 1, 40);
    for (long child = 0; child <= children; child++) {
        if (fork() == 0) {
            if (child)
                touch_few(1);
            else
                touch_many(200);
            _exit(0);
        }
        wait(NULL);
    }
    return 0;
}
