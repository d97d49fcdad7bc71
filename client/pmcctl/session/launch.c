#include "pmcctl/session/launch.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/scope.h"

static int explain(const char *program, int code, struct error *error)
{
    if (code == ENOENT)
        return fail(error, ENOENT,
                    "cannot run '%s': command not found" CURE
                    "check its spelling, its interpreter and PATH",
                    program);
    return fail(error, code, "cannot run '%s': %s" CURE "check that it is an executable file",
                program, strerror(code));
}

char *launch_find(const char *program)
{
    if (strchr(program, '/'))
        return mem_strdup(program);
    AUTO_FREE char *path = mem_strdup(getenv("PATH") ?: "/bin:/usr/bin");
    for (char *rest = path, *directory; *program && (directory = strsep(&rest, ":"));) {
        AUTO_FREE char *candidate = mem_printf("%s/%s", *directory ? directory : ".", program);
        if (access(candidate, F_OK) == 0)
            return TAKE(candidate);
    }
    return NULL;
}

int launch_check(const char *program, struct error *error)
{
    if (strchr(program, '/'))
        return access(program, X_OK) == 0 ? 0 : explain(program, errno, error);
    AUTO_FREE char *found = launch_find(program);
    return found ? 0 : explain(program, ENOENT, error);
}

__attribute__((noreturn)) static void wait_and_exec(int gate, char **argv,
                                                    const sigset_t *signal_mask)
{
    char go;
    if (read(gate, &go, 1) != 1)
        _exit(EXIT_FAILURE);
    sigprocmask(SIG_SETMASK, signal_mask, NULL);
    execvp(argv[0], argv);
    int code = errno;
    send(gate, &code, sizeof(code), MSG_NOSIGNAL);
    _exit(EXIT_NOT_FOUND);
}

int launch_hold(struct launch *launch, char **argv, const sigset_t *signal_mask, int output,
                struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail(error, errno, "cannot create a socket: %m");
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    /* Inherited as ignored, it would take the exit status from us. */
    sighandler_t inherited = signal(SIGCHLD, SIG_DFL);
    pid_t pid = fork();
    if (pid < 0)
        return fail(error, errno, "cannot fork: %m");
    if (pid == 0) {
        signal(SIGCHLD, inherited);
        close(ours);
        dup2(output, STDOUT_FILENO);
        wait_and_exec(theirs, argv, signal_mask);
    }
    *launch = (struct launch){.pid = pid, .gate = take_fd(&ours)};
    return 0;
}

int launch_release(struct launch *launch, const char *program, struct error *error)
{
    AUTO_CLOSE int gate = take_fd(&launch->gate);
    int code = 0;
    launch->began = clock_monotonic();
    send(gate, "", 1, MSG_NOSIGNAL);
    /* A successful exec closes its end. */
    if (recv(gate, &code, sizeof(code), MSG_WAITALL) != sizeof(code))
        return 0;
    launch_reap(launch, true);
    return explain(program, code, error);
}

bool launch_reap(struct launch *launch, bool wait)
{
    int status;
    struct rusage usage;
    if (launch->pid && wait4(launch->pid, &status, wait ? 0 : WNOHANG, &usage) == launch->pid) {
        launch->times.wall_ns = clock_monotonic() - launch->began;
        launch->times.user_ns =
            clock_of_timespec(usage.ru_utime.tv_sec, usage.ru_utime.tv_usec * 1000);
        launch->times.system_ns =
            clock_of_timespec(usage.ru_stime.tv_sec, usage.ru_stime.tv_usec * 1000);
        launch->exit_code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
        launch->pid = 0;
    }
    return !launch->pid;
}

void launch_abandon(struct launch *launch)
{
    if (!launch->pid || launch->gate < 0)
        return;
    scope_close(&launch->gate);
    launch_reap(launch, true);
}
