#include "pmcctl/output.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "pmcctl/options.h"

static const char *volatile unfinished;

static void on_signal(int number)
{
    if (unfinished)
        unlink(unfinished);
    raise(number);
}

/* No signal can end us between its creation and the handler that would remove it. */
static int create_draft(char *draft)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGXFSZ};
    sigset_t all, mask;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &mask);
    for (size_t i = 0; i < LENGTH(numbers); i++) {
        struct sigaction before;
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(numbers[i],
                      &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESETHAND}, NULL);
    }
    int fd = mkostemp(draft, O_CLOEXEC);
    unfinished = fd >= 0 ? draft : NULL;
    sigprocmask(SIG_SETMASK, &mask, NULL);
    return fd;
}

int output_open(struct output *output, const char *path, bool is_binary, struct error *error)
{
    struct stat status;
    bool exists = path && stat(path, &status) == 0;
    output->name = path ?: "the output";
    if (!path || strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0) {
        if (is_binary && isatty(STDOUT_FILENO))
            return fail_usage(error, "this format is binary; name a file with -o");
        output->fd = dup(STDOUT_FILENO);
    } else if (exists && !S_ISREG(status.st_mode)) {
        output->fd = open(path, O_WRONLY | O_CLOEXEC);
    } else {
        output->path = realpath(path, NULL) ?: mem_strdup(path);
        AUTO_FREE char *wal = mem_printf("%s-wal", output->path),
                       *draft = mem_printf("%s.XXXXXX", output->path);
        /* It may be the one that is being read, and its WAL would damage what took its place. */
        if (access(wal, F_OK) == 0)
            return fail(error, EEXIST,
                        "%s is a database that has been recorded to; name another file with -o",
                        path);
        mode_t mask = umask(0);
        umask(mask);
        if ((output->fd = create_draft(draft)) >= 0) {
            output->draft = TAKE(draft);
            fchmod(output->fd, exists ? status.st_mode & 0777 : 0666 & ~mask);
        }
    }
    return output->fd < 0
               ? fail(error, errno, "cannot write %s: %m; name another place with -o", output->name)
               : 0;
}

int output_finish(struct output *output, struct error *error)
{
    if ((output->draft && fsync(output->fd) < 0) || close(take_fd(&output->fd)) < 0 ||
        (output->draft && rename(output->draft, output->path) < 0))
        return fail(error, errno, "cannot write %s: %m", output->name);
    unfinished = NULL;
    free(TAKE(output->draft));
    return 0;
}

void output_close(struct output *output)
{
    scope_close(&output->fd);
    if (output->draft)
        unlink(output->draft);
    unfinished = NULL;
    free(output->draft);
    free(output->path);
}
