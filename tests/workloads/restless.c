/*
 * restless HOW...: a process that lives for ever on stacks that hardly repeat, and all the while
 * does some of: "threads" and "children" that come and go, "names" for itself that are always new,
 * and "code" that it maps from ever new files and unmaps again.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

#include "hard/modes.h"

enum { DEPTH = 100, TURN_US = 4000, PLACES = 8, SPAN = 1 << 16 };

typedef void step(int depth);
static step *const steps[4];
static __thread uint64_t state;

#define STEP(name)                                                \
    static SEPARATE void name(int depth)                          \
    {                                                             \
        state = state * 6364136223846793005u + 1;                 \
        if (depth)                                                \
            steps[state >> 62](depth - 1);                        \
        else                                                      \
            for (volatile int turn = 0; turn < 5000; turn += 1) { \
            }                                                     \
    }
STEP(north)
STEP(east)
STEP(south)
STEP(west)
static step *const steps[4] = {north, east, south, west};

static SEPARATE void *wander(void *seed)
{
    state = (uintptr_t)seed;
    FOR_CPU_US(TURN_US)
        north(DEPTH);
    return NULL;
}

/* It needs no relocation, so it runs wherever its file is mapped. */
static SEPARATE void portable(void)
{
    for (volatile int turn = 0; turn < 500000; turn += 1) {
    }
}

static void run_copy(uintptr_t turn)
{
    extern char __executable_start[]; /* NOLINT(bugprone-reserved-identifier) */
    static char *places;
    if (!places)
        places = mmap(NULL, (size_t)PLACES * SPAN, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int self = open("/proc/self/exe", O_RDONLY), copy = memfd_create("copy", 0);
    require(sendfile(copy, self, NULL, SPAN) > 0, "sendfile");
    char *base = mmap(places + turn % PLACES * SPAN, SPAN, PROT_READ | PROT_EXEC,
                      MAP_PRIVATE | MAP_FIXED, copy, 0);
    require(base != MAP_FAILED, "mmap");
    ((void (*)(void))(base + ((char *)portable - __executable_start)))();
    require(mmap(base, SPAN, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == base,
            "mmap");
    close(self);
    close(copy);
}

static void act(const char *how, uintptr_t turn)
{
    pthread_t thread;
    char word[24];
    snprintf(word, sizeof(word), "turn%lu", turn);
    if (strcmp(how, "threads") == 0 && pthread_create(&thread, NULL, wander, (void *)~turn) == 0)
        pthread_join(thread, NULL);
    if (strcmp(how, "names") == 0)
        prctl(PR_SET_NAME, word);
    if (strcmp(how, "code") == 0)
        run_copy(turn);
    if (strcmp(how, "children") == 0) {
        if (fork() == 0)
            _exit(execl("/proc/self/exe", "restless", "once", word, NULL));
        wait(NULL);
    }
}

int main(int argc, char **argv)
{
    if (MODE("once"))
        return wander((void *)(uintptr_t)getpid()) != NULL;
    announce(getpid());
    await_test();
    for (uintptr_t turn = 0;; turn++) {
        wander((void *)turn);
        for (int i = 1; i < argc; i++)
            act(argv[i], turn);
    }
}
