/* visit LIBRARY: loads it, deletes it and this program, says so, and spins in it for ever. */
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
    void (*visited)(long) = library ? (void (*)(long))dlsym(library, "visited") : NULL;
    if (!visited || unlink(argv[1]) < 0 || unlink(argv[0]) < 0)
        return 1;
    printf("%d\n", getpid());
    fflush(stdout);
    visited(-1);
    return 0;
}
