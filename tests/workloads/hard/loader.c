/* loader MODE FILE...: maps the code of plugin.c in various ways, and runs it. */
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "modes.h"

/* Between two looks at the clock. */
#ifndef CALLS
#define CALLS 1
#endif

enum { SPAN = 1 << 16 };

static SEPARATE void drive(void *entry)
{
    FOR_CPU_US(MS * 1000)
        for (int i = 0; i < CALLS; i++)
            ((void (*)(void))entry)();
}

static void *load(const char *path, void **library)
{
    *library = dlopen(path, RTLD_NOW);
    require(*library, path);
    return dlsym(*library, "entry");
}

static int copy_to_memory(const char *path)
{
    int file = open(path, O_RDONLY | O_CLOEXEC), memory = memfd_create("copy", MFD_CLOEXEC);
    require(sendfile(memory, file, NULL, 1 << 30) > 0, "sendfile");
    return memory;
}

static char *map(const char *path, int protection)
{
    char *base = mmap(NULL, SPAN, protection, MAP_PRIVATE, open(path, O_RDONLY), 0);
    require(base != MAP_FAILED, "mmap");
    return base;
}

int main(int argc, char **argv)
{
    void *library;
    long offset = MODE("mprotect") || MODE("mremap") ? number_argument(argc, argv, 3, 0) : 0;
    if (MODE("dlopen")) {
        for (int i = 2; i < argc; i++) {
            void *entry = load(argv[i], &library);
            announce((long)entry);
            drive(entry);
            dlclose(library);
        }
    } else if (MODE("wait")) {
        void *entry = load(argv[2], &library);
        for (;;) {
            announce(getpid());
            await_test();
            drive(entry);
        }
    } else if (MODE("memfd-dlopen")) {
        char path[32];
        int memory = copy_to_memory(argv[2]);
        snprintf(path, sizeof(path), "/proc/self/fd/%d", memory);
        void *entry = load(path, &library);
        close(memory);
        drive(entry);
    } else if (MODE("memfd-exec")) {
        require(fexecve(copy_to_memory(argv[2]), argv + 2, environ) == 0, "fexecve");
    } else if (MODE("mprotect")) {
        char *base = map(argv[2], PROT_READ);
        long page = offset & -sysconf(_SC_PAGESIZE);
        require(mprotect(base + page, SPAN - page, PROT_READ | PROT_EXEC) == 0, "mprotect");
        drive(base + offset);
    } else if (MODE("mremap")) {
        announce(getpid());
        await_test();
        char *place = map(argv[2], PROT_NONE), *base = map(argv[2], PROT_READ | PROT_EXEC);
        require(mremap(base, SPAN, SPAN, MREMAP_MAYMOVE | MREMAP_FIXED, place) == place, "mremap");
        /* The kernel reports no move, so only /proc can tell, and only while the process lives. */
        for (;;) {
            announce(getpid());
            await_test();
            drive(place + offset);
        }
    }
    return 0;
}
