/* starts thread|clone|vfork|spawn: starts some tasks that end at once. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "../hard/modes.h"

static void *idle_thread(void *argument)
{
    return argument;
}

static int idle_child(void *argument)
{
    return argument != NULL;
}

SEPARATE void start_one(int argc, char **argv)
{
    static char stack[1 << 16];
    pthread_t thread;
    pid_t child = 0;
    if (MODE("thread"))
        require(!pthread_create(&thread, NULL, idle_thread, NULL) && !pthread_join(thread, NULL),
                "thread");
    else if (MODE("clone"))
        child = clone(idle_child, stack + sizeof(stack) / 2, CLONE_VM | SIGCHLD, NULL);
    else if (MODE("spawn"))
        posix_spawn(&child, "/", NULL, NULL, argv, NULL);
    else if ((child = vfork()) == 0) /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
        _exit(0);
    require(!child || waitpid(child, NULL, 0) == child, "wait");
}

int main(int argc, char **argv)
{
    announce(getpid());
    for (int i = 0; i < 50; i++) {
        start_one(argc, argv);
        usleep(5000); /* for the ring to be read */
    }
    return 0;
}
