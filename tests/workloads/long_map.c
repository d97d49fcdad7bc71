/*
 * long_map lines|line|hole NAME: runs generated code that its perf map names last of all, after
 * millions of lines, after one of megabytes, or after a terabyte that was never written.
 */
#include "generated.h"

SPINNER(called)

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    generated_function *early = generate(), *late = generate();
    FILE *map = open_perf_map();
    describe(map, early, "early");
    describe(map, late, "stale");
    if (strcmp(argv[1], "lines") == 0) {
        for (int i = 0; i < 4300000; i++)
            fputs_unlocked("1 1 f\n", map);
    } else if (strcmp(argv[1], "line") == 0) {
        fprintf(map, "1 1 %0*d\n", 3 << 20, 0);
    } else if (fflush(map) != 0 || ftruncate(fileno(map), 1L << 40) < 0 || fputc('\n', map) < 0) {
        return 1;
    }
    describe(map, late, argv[2]);
    if (fclose(map) != 0)
        return 1;
    early(100, called);
    late(100, called);
    return 0;
}
