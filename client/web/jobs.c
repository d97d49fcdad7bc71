#include "web/jobs.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/log.h"
#include "web/body.h"
#include "web/clients.h"

enum {
    MOST_WAITING = 64,
    MOST_SLEEPING = 16,
    MOST_UNSENT = 256 << 20,
    WAL_GROWTH = 64 << 20,
    PIPE_BYTES = 1 << 20,
    RESULT_FD = 3,
    HTTP_TIMEOUT = 504
};

struct job {
    struct server *server;
    struct evhttp_request *request;
    struct call *call;
    pid_t pid; /* 0 while it waits its turn */
    int socket, pipe;
    struct event *hang_up, *timer, *output;
    struct evbuffer *result; /* all that its worker has written */
};

/* Returns its wait status. */
static int end_process(struct job *job, bool by_force)
{
    int status = 0;
    if (job->pid && by_force)
        kill(job->pid, SIGKILL);
    if (job->pid)
        waitpid(job->pid, &status, 0);
    job->pid = 0;
    return status;
}

static void free_job(struct job *job)
{
    end_process(job, true);
    vec_remove(&job->server->jobs, job);
    struct event *events[] = {job->hang_up, job->timer, job->output};
    for (size_t i = 0; i < LENGTH(events); i++)
        if (events[i])
            event_free(events[i]);
    scope_close(&job->socket);
    scope_close(&job->pipe);
    evbuffer_free(job->result);
    call_free(job->call);
    free(job);
}

/* With `refusal`, or else with its result. */
static void finish(struct job *job, int status, const char *refusal)
{
    struct server *server = job->server;
    clients_note(server, job->request, false);
    if (refusal) {
        server_refuse(job->request, status, refusal);
    } else {
        evhttp_add_header(evhttp_request_get_output_headers(job->request), "Content-Type",
                          status == HTTP_OK ? job->call->route->type : ROUTE_JSON);
        if (status == HTTP_SERVUNAVAIL)
            evhttp_add_header(evhttp_request_get_output_headers(job->request), "Retry-After", "1");
        evhttp_send_reply(job->request, status, NULL, job->result);
    }
    free_job(job);
    jobs_start_waiting(server);
}

static void on_output(evutil_socket_t fd, short what, void *argument)
{
    (void)what;
    struct job *job = argument;
    ssize_t got;
    static char bytes[1 << 16]; /* the next worker is forked from here, and inherits the stack */
    while ((got = read(fd, bytes, sizeof(bytes))) > 0 &&
           evbuffer_add(job->result, bytes, got) == 0) {
    }
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    int status, ending = end_process(job, got != 0);
    if (got == 0 && ending == 0 && body_receive(job->result, &status)) {
        finish(job, status, NULL);
        return;
    }
    log_line("the worker for %s ended with %s %d", job->call->route->path,
             WIFSIGNALED(ending) ? "signal" : "status",
             WIFSIGNALED(ending) ? WTERMSIG(ending) : WEXITSTATUS(ending));
    finish(job, HTTP_INTERNAL,
           "the request failed, most likely for want of memory; narrow it with since and until, or "
           "raise --query-memory");
}

/* It may also be the next request, which waits where it is. */
static void on_hang_up(evutil_socket_t fd, short what, void *argument)
{
    (void)what;
    if (poll(&(struct pollfd){fd, POLLRDHUP}, 1, 0) > 0)
        finish(argument, HTTP_BADREQUEST,
               "the connection was closed; keep it open in both directions");
}

static void on_timer(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    struct job *job = argument;
    if (job->pid)
        finish(job, HTTP_TIMEOUT,
               "the request took too long; narrow it with since and until, or raise --query-time");
    else
        finish(job, HTTP_SERVUNAVAIL, "all workers stayed busy; try again, or raise --workers");
}

static void set_timer(struct job *job, int64_t ns)
{
    event_add(job->timer, &(struct timeval){ns / SECOND, ns % SECOND / MICROSECOND});
}

/* A worker starts with no memory, and would spend a fifth of its time on page faults. */
static void prepare_heap(void)
{
    enum { HUGE_PAGE = 2 << 20, USUAL_HEAP = 24 << 20 };
    mallopt(M_MMAP_THRESHOLD, USUAL_HEAP + HUGE_PAGE);
    mallopt(M_TRIM_THRESHOLD, 2 * USUAL_HEAP);
    AUTO_FREE char *room = mem_alloc(USUAL_HEAP);
    madvise(room + HUGE_PAGE - (uintptr_t)room % HUGE_PAGE, USUAL_HEAP - HUGE_PAGE, MADV_HUGEPAGE);
}

__attribute__((noreturn)) static void work(const struct job *job, int fd)
{
    const struct settings *settings = job->server->settings;
    signal(SIGTERM, SIG_DFL);
    signal(SIGINT, SIG_DFL);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || dup2(fd, RESULT_FD) < 0)
        _exit(1);
    closefrom(RESULT_FD + 1);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    /* The query core keeps to the limit and says so. This is for whatever it does not count. */
    struct mallinfo2 inherited = mallinfo2();
    rlim_t room = inherited.arena + inherited.hblkhd + 2 * settings->query_bytes +
                  3 * (rlim_t)ROUTE_LARGEST_BODY;
    setrlimit(RLIMIT_DATA, &(struct rlimit){room, room});
#endif
    prepare_heap();
    struct body body = {RESULT_FD};
    int status = call_run(job->call, settings, job->server->caches, &body);
    _exit(body_finish(&body, status) < 0);
}

static bool start(struct job *job)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    AUTO_CLOSE int theirs = ends[1];
    job->pipe = ends[0];
    fcntl(job->pipe, F_SETPIPE_SZ, PIPE_BYTES);
    pid_t pid = fcntl(job->pipe, F_SETFL, O_NONBLOCK) < 0 ? -1 : fork();
    if (pid == 0)
        work(job, theirs);
    if (pid < 0)
        return false;
    job->pid = pid;
    job->output = event_new(job->server->base, job->pipe, EV_READ | EV_PERSIST, on_output, job);
    event_add(job->output, NULL);
    set_timer(job, job->call->sleep_ns + job->server->settings->query_ns);
    return true;
}

struct load {
    size_t working, waiting, sleeping;
};

/* One that sleeps through the seconds that it asked for takes no worker's place. */
static struct load measure(const struct server *server)
{
    struct load load = {0};
    vec_each(job, &server->jobs)
        ++*((*job)->call->sleep_ns ? &load.sleeping : (*job)->pid ? &load.working : &load.waiting);
    return load;
}

/*
 * Readers that always overlap keep the daemon from starting its WAL again, and in the end from
 * storing. So when that has grown, they all finish, and it gets time for two commits.
 */
static bool is_resting(struct server *server)
{
    uint64_t bytes = db_wal_bytes(server->settings->db_path);
    server->wal_bytes = MIN(server->wal_bytes, bytes);
    if (bytes - server->wal_bytes <= WAL_GROWTH)
        return clock_monotonic() < server->resting_until;
    if (!measure(server).working) {
        server->wal_bytes = bytes;
        server->resting_until = clock_monotonic() + 2500 * MILLISECOND;
    }
    return true;
}

void jobs_start_waiting(struct server *server)
{
    size_t workers = measure(server).waiting && is_resting(server) ? 0 : server->settings->workers;
    vec_each(job, &server->jobs) {
        if ((*job)->pid || (!(*job)->call->sleep_ns && measure(server).working >= workers))
            continue;
        if (clients_unsent(server) > MOST_UNSENT) {
            finish(*job, HTTP_SERVUNAVAIL,
                   "slow clients have yet to take 256 MiB of replies; try again");
            return;
        }
        if (!start(*job)) {
            log_line("cannot start a worker: %m");
            finish(*job, HTTP_SERVUNAVAIL,
                   "the server is out of processes or descriptors; try again");
            return;
        }
    }
}

void jobs_add(struct server *server, struct evhttp_request *request, struct call *call)
{
    struct job *job = NEW(struct job);
    *job = (struct job){server, request, call, .socket = -1, .pipe = -1, .result = evbuffer_new()};
    struct load load = measure(server);
    vec_add(&server->jobs, job);
    /* A copy, since the HTTP layer may close its own, and does not always watch it meanwhile. */
    job->socket = fcntl(bufferevent_getfd(evhttp_connection_get_bufferevent(
                            evhttp_request_get_connection(request))),
                        F_DUPFD_CLOEXEC, 0);
    if (job->socket < 0 ||
        (call->sleep_ns ? load.sleeping >= MOST_SLEEPING : load.waiting >= MOST_WAITING)) {
        finish(job, HTTP_SERVUNAVAIL, "too many requests are under way; try again");
        return;
    }
    clients_note(server, request, true);
    /* libevent reports a reset as EV_READ, never as EV_CLOSED. */
    job->hang_up =
        event_new(server->base, job->socket, EV_READ | EV_ET | EV_PERSIST, on_hang_up, job);
    event_add(job->hang_up, NULL);
    job->timer = evtimer_new(server->base, on_timer, job);
    set_timer(job, server->settings->query_ns);
    jobs_start_waiting(server);
}

void jobs_cancel_all(struct server *server)
{
    while (server->jobs.len) {
        server_refuse(server->jobs.at[0]->request, HTTP_SERVUNAVAIL,
                      "the server is shutting down; try again when it is back");
        free_job(server->jobs.at[0]);
    }
    vec_free(&server->jobs);
}
