#include "control/daemon.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"

static const int64_t thread_timeout = 5 * SECOND;

struct job {
    struct daemon *daemon;
    pthread_t thread;
    mailbox_call *work, *done;
    void *argument;
    int64_t wanted; /* when it was to start */
};

static void end_job(void *argument)
{
    AUTO_FREE struct job *job = argument;
    pthread_join(job->thread, NULL);
    job->daemon->jobs--;
    if (job->done)
        job->done(job->argument);
    daemon_check_end(job->daemon);
}

static void *do_job(void *argument)
{
    struct job *job = argument;
    job->work(job->argument);
    mailbox_post(job->daemon->mailbox, end_job, job);
    return NULL;
}

static void start_job(evutil_socket_t unused, short what, void *argument)
{
    (void)unused;
    struct job *job = argument;
    struct error error;
    if (thread_start(&job->thread, "pmcd-job", do_job, job, &error) == 0)
        return;
    if (!what)
        log_line("%s; will keep trying", ERROR_TEXT(&error));
    /* Someone is waiting for this daemon to end. The file is as safe as after a kill. */
    bool commit_now = job->daemon->is_ending || job->daemon->is_private;
    if (commit_now && clock_monotonic() - job->wanted > thread_timeout) {
        log_line("%s; giving up, and only what is already stored is kept", ERROR_TEXT(&error));
        _exit(1);
    }
    event_base_once(job->daemon->base, -1, EV_TIMEOUT, start_job, job,
                    &(struct timeval){.tv_usec = 100000});
}

void daemon_run_job(struct daemon *daemon, mailbox_call *work, mailbox_call *done, void *argument)
{
    struct job *job = NEW(struct job);
    *job = (struct job){.daemon = daemon,
                        .work = work,
                        .done = done,
                        .argument = argument,
                        .wanted = clock_monotonic()};
    daemon->jobs++;
    start_job(-1, 0, job);
}

void daemon_check_end(struct daemon *daemon)
{
    if (daemon->is_ending && !daemon->recordings.len && !daemon->jobs)
        event_base_loopexit(daemon->base, NULL);
}
