/*
 * jit now|late|never: runs generated code at one address as "first" and then as "second", and
 * writes its perf map as it goes, at exit, or not at all. Each calls back into native code.
 * With JIT_IN=memfd, private-memfd or a path, that is where the code is.
 */
#include <fcntl.h>

#include "generated.h"

SPINNER(called_by_first)
SPINNER(called_by_second)

static void publish(generated_function *function, const char *name)
{
    FILE *map = open_perf_map();
    describe(map, function, name);
    fclose(map);
}

static generated_function *place(const char *where)
{
    if (!where)
        return generate();
    int fd = *where == '/' ? open(where, O_RDWR | O_CREAT, 0700) : memfd_create("code", 0);
    return generate_in(fd, strcmp(where, "private-memfd") == 0 ? MAP_PRIVATE : MAP_SHARED);
}

int main(int argc, char **argv)
{
    const char *when = argc > 1 ? argv[1] : "now";
    generated_function *generated = place(getenv("JIT_IN"));
    printf("%d %p\n", getpid(), (void *)generated);
    fflush(stdout);
    if (argc > 2)
        await_test();

    if (strcmp(when, "now") == 0)
        publish(generated, "first (with spaces; and more)");
    generated(300, called_by_first);
    if (strcmp(when, "now") == 0)
        publish(generated, "second");
    generated(300, called_by_second);
    if (strcmp(when, "late") == 0)
        publish(generated, "late");
    return 0;
}
