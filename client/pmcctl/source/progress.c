#include "pmcctl/source/progress.h"

#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "base/units.h"

enum { INTERVAL_MS = 1000 };

bool progress_is_seen(void)
{
    return isatty(STDERR_FILENO) && tcgetpgrp(STDERR_FILENO) == getpgrp();
}

static void *show(void *argument)
{
    struct progress *progress = argument;
    int64_t began = clock_monotonic();
    bool has_shown = false;
    while (poll(&(struct pollfd){progress->wake_fd, POLLIN, 0}, 1, INTERVAL_MS) == 0) {
        uint64_t bytes = progress->bytes;
        if (!progress_is_seen())
            continue;
        fprintf(stderr, "\033[K%s: %llds%s%s\r", progress->doing,
                (long long)((clock_monotonic() - began) / SECOND), bytes ? ", " : "",
                bytes ? units_bytes(bytes).text : "");
        has_shown = true;
    }
    if (has_shown)
        fputs("\033[K", stderr);
    return NULL;
}

void progress_end(struct progress *progress)
{
    if (!progress->is_running)
        return;
    progress->is_running = false;
    eventfd_write(progress->wake_fd, 1);
    pthread_join(progress->thread, NULL);
    close(progress->wake_fd);
}

/* A sink may print, so the line goes before a reply is passed on. */
static int pass_on(void *context, const Pmcd__Reply *reply)
{
    struct progress *progress = context;
    if (reply->kind_case == PMCD__REPLY__KIND_DATA)
        progress->bytes += reply->data.len;
    if (!progress->data_goes_to_file && reply->kind_case != PMCD__REPLY__KIND_BASE_SUMMARY)
        progress_end(progress);
    return progress->sink ? reply_send(progress->sink, reply) : 0;
}

struct reply_sink progress_begin(struct progress *progress)
{
    struct error ignored;
    progress->wake_fd = progress->doing && progress_is_seen() ? eventfd(0, EFD_CLOEXEC) : -1;
    progress->is_running = progress->wake_fd >= 0 && thread_start(&progress->thread, "progress",
                                                                  show, progress, &ignored) == 0;
    if (!progress->is_running)
        scope_close(&progress->wake_fd);
    return (struct reply_sink){pass_on, progress};
}
