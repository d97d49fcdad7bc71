#include "pmcctl/print/streams.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "pmcctl/print/output.h"

/* stdio keeps only the fact of a failure, and errno is long overwritten when that is looked at. */
static int first_failure;

static ssize_t write_stdout(void *unused, const char *bytes, size_t size)
{
    (void)unused;
    first_failure = first_failure ?: spool_write_through(STDOUT_FILENO, bytes, size);
    return first_failure ? 0 : (ssize_t)size;
}

void streams_prepare(void)
{
    /* Else the socket or the database would get a closed one's number, and with it our output. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/", O_PATH | O_CLOEXEC);
    /* A terminal keeps its own stream, since ncurses needs one with a descriptor. */
    if (!isatty(STDOUT_FILENO))
        stdout = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_stdout}) ?: stdout;
}

int streams_finish(struct error *error)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return 0;
    return output_fail(NULL, first_failure ?: -EIO, error);
}
