#include "pmcctl/print/output.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "pmcctl/cli/options.h"

static const char *volatile unfinished;

void output_remove_draft(void)
{
    if (unfinished)
        unlink(unfinished);
}

/* Not SA_RESETHAND, with which a second signal could end us before this runs. */
static void on_signal(int number)
{
    output_remove_draft();
    signal(number, SIG_DFL);
    raise(number);
}

static bool ends_us(int number)
{
    static const int harmless[] = {SIGCHLD, SIGCONT, SIGURG, SIGWINCH, SIGTSTP, SIGTTIN, SIGTTOU};
    for (size_t i = 0; i < LENGTH(harmless); i++)
        if (number == harmless[i])
            return false;
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_DFL;
}

/* No signal can end us between its creation and the handler that would remove it. */
static int create_draft(char *draft)
{
    sigset_t all, mask;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &mask);
    for (int number = 1; number < NSIG; number++)
        if (ends_us(number))
            sigaction(number, &(struct sigaction){.sa_handler = on_signal, .sa_mask = all}, NULL);
    int fd = mkostemp(draft, O_CLOEXEC);
    unfinished = fd >= 0 ? draft : NULL;
    sigprocmask(SIG_SETMASK, &mask, NULL);
    return fd;
}

int output_open(struct output *output, const char *path, bool is_binary, struct error *error)
{
    struct stat status;
    bool exists = path && stat(path, &status) == 0;
    output->name = path;
    if (!path || strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0) {
        if (is_binary && isatty(STDOUT_FILENO))
            return fail_usage(error, "this format is binary" CURE "name a file with -o");
        fflush(stdout);
        output->name = NULL;
        output->fd = dup(STDOUT_FILENO);
    } else if (strcmp(path, "/dev/stderr") == 0) {
        output->fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    } else if (exists && !S_ISREG(status.st_mode)) {
        output->fd = open(path, O_WRONLY | O_CLOEXEC);
    } else {
        output->path = realpath(path, NULL) ?: mem_strdup(path);
        AUTO_FREE char *wal = mem_printf("%s-wal", output->path),
                       *draft = mem_printf("%s.XXXXXX", output->path);
        /* It may be the one that is being read, and its WAL would damage what took its place. */
        if (access(wal, F_OK) == 0)
            return fail(error, EEXIST,
                        "%s is a database that has been recorded to" CURE
                        "name another file with -o",
                        path);
        mode_t mask = umask(0);
        umask(mask);
        if ((output->fd = create_draft(draft)) >= 0) {
            output->draft = TAKE(draft);
            fchmod(output->fd, exists ? status.st_mode & 0777 : 0666 & ~mask);
        }
    }
    if (output->fd < 0)
        return output_fail(output->name, negative_errno(), error);
    spool_init(&output->spool, output->fd);
    return 0;
}

int output_fail(const char *name, int failure, struct error *error)
{
    return fail(error, -failure, "cannot write %s: %s" CURE "%s", name ?: "the result",
                strerror(-failure), name ? "name another place with -o" : "send it elsewhere");
}

int output_write(struct output *output, const void *bytes, size_t size)
{
    return output->failure = output->failure ?: spool_write(&output->spool, bytes, size);
}

int output_check(const struct output *output, struct error *error)
{
    return output->failure ? output_fail(output->name, output->failure, error) : 0;
}

int output_finish(struct output *output, struct error *error)
{
    output->failure = output->failure ?: spool_drain(&output->spool);
    TRY(output_check(output, error));
    if ((output->draft && fsync(output->fd) < 0) || close(take_fd(&output->fd)) < 0 ||
        (output->draft && rename(output->draft, output->path) < 0))
        return output_fail(output->name, negative_errno(), error);
    unfinished = NULL;
    free(TAKE(output->draft));
    return 0;
}

void output_close(struct output *output)
{
    if (output->fd >= 0)
        spool_drain(&output->spool);
    scope_close(&output->fd);
    if (output->draft)
        unlink(output->draft);
    unfinished = NULL;
    free(output->draft);
    free(output->path);
}
