/*
 * inherits MAPPINGS CHILDREN MICROSECONDS [changing]: makes that many executable mappings, then
 * forks children that spin for so long, one after another. With `changing` it replaces a mapping
 * before each fork, and each child another of its own. The last child prints its pid and its maps.
 */
#include <fcntl.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

static char *area;
static long page, mappings;
static int program;

/* Gaps between them keep the kernel from merging any. */
static void map_code(long index, bool is_anonymous)
{
    if (mmap(area + 2 * page * (index % mappings), page, PROT_READ | PROT_EXEC,
             MAP_PRIVATE | MAP_FIXED | (is_anonymous ? MAP_ANONYMOUS : 0),
             is_anonymous ? -1 : program, 0) == MAP_FAILED)
        exit(1);
}

SEPARATE void brief(long us)
{
    FOR_CPU_US(us)
        for (volatile int turn = 0; turn < 10000; turn = turn + 1) {
        }
}

static void print_maps(void)
{
    announce(getpid());
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int letter; maps && (letter = getc(maps)) != EOF;)
        putchar(letter);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    bool changes = argc > 4;
    page = sysconf(_SC_PAGESIZE);
    mappings = number_argument(argc, argv, 1, 30);
    program = open("/proc/self/exe", O_RDONLY);
    area = mmap(NULL, 2 * page * mappings, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long i = 0; i < mappings; i++) {
        map_code(i, false);
        if (i % 100 == 99) /* at the pace of a loader, which the ring of task records is made for */
            usleep(2000);
    }
    for (long left = number_argument(argc, argv, 2, 100); left--;) {
        if (changes)
            map_code(left, true);
        if (fork() == 0) {
            if (changes)
                map_code(mappings - 1, true);
            brief(left ? number_argument(argc, argv, 3, 1000) : 20000);
            if (!left)
                print_maps();
            _exit(0);
        }
        wait(NULL);
    }
    return 0;
}
