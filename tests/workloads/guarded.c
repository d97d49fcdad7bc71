/*
 * guarded MS [WORD [PID]]: stands for a program that is not its observer's to see. It spins in
 * itself and in a child, and exits with 7. The word "hide" makes it undumpable. With a PID, all
 * that happens in a new process with that id.
 */
#include <linux/sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

SPINNER(secret_work)

static void become(pid_t pid)
{
    struct clone_args how = {.exit_signal = SIGCHLD, .set_tid = (size_t)&pid, .set_tid_size = 1};
    long child = syscall(SYS_clone3, &how, sizeof(how));
    if (child)
        exit(child < 0 || wait(NULL) < 0);
}

int main(int argc, char **argv)
{
    long ms = number_argument(argc, argv, 1, 100);
    if (argc > 3)
        become((pid_t)number_argument(argc, argv, 3, 0));
    if (argc > 2 && strcmp(argv[2], "hide") == 0)
        prctl(PR_SET_DUMPABLE, 0);
    announce(getpid());
    if (!ms)
        await_test();
    if (fork() == 0) {
        prctl(PR_SET_NAME, "secret-child");
        secret_work(ms);
        return 0;
    }
    secret_work(ms);
    wait(NULL);
    return 7;
}
