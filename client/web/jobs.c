#include "web/jobs.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/log.h"
#include "web/clients.h"
#include "web/workers.h"

enum {
    MOST_WAITING = 64,
    MOST_SLEEPING = 16,
    MOST_UNSENT = 256 << 20,
    WAL_GROWTH = 64 << 20,
    HTTP_TIMEOUT = 504
};

struct job {
    struct server *server;
    struct evhttp_request *request;
    struct call *call;
    struct worker *worker; /* NULL while it waits its turn */
    int socket;
    struct event *hang_up, *timer, *outputs[2];
    struct evbuffer *result; /* all that its worker has written */
};

static struct worker *take_worker(struct job *job)
{
    for (size_t i = 0; i < LENGTH(job->outputs); i++)
        if (job->outputs[i])
            event_free(TAKE(job->outputs[i]));
    return TAKE(job->worker);
}

static void free_job(struct job *job)
{
    if (job->worker)
        worker_end(take_worker(job));
    vec_remove(&job->server->jobs, job);
    struct event *events[] = {job->hang_up, job->timer};
    for (size_t i = 0; i < LENGTH(events); i++)
        if (events[i])
            event_free(events[i]);
    scope_close(&job->socket);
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

static void on_output(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    struct job *job = argument;
    int status = worker_read(job->worker, job->result);
    if (!status)
        return;
    if (status > 0) {
        workers_keep(job->server, take_worker(job));
        finish(job, status, NULL);
        return;
    }
    int ending = worker_end(take_worker(job));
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
    if (job->worker)
        finish(job, HTTP_TIMEOUT,
               "the request took too long; narrow it with since and until, or raise --query-time");
    else
        finish(job, HTTP_SERVUNAVAIL, "all workers stayed busy; try again, or raise --workers");
}

static void set_timer(struct job *job, int64_t ns)
{
    event_add(job->timer, &(struct timeval){ns / SECOND, ns % SECOND / MICROSECOND});
}

static bool start(struct job *job)
{
    const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(job->request));
    job->worker = workers_ask(job->server, job->call->route, query ?: "",
                              evhttp_request_get_input_buffer(job->request));
    if (!job->worker)
        return false;
    const int fds[] = {job->worker->socket, job->worker->pipe};
    for (size_t i = 0; i < LENGTH(fds); i++) {
        job->outputs[i] =
            event_new(job->server->base, fds[i], EV_READ | EV_PERSIST, on_output, job);
        event_add(job->outputs[i], NULL);
    }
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
        ++*((*job)->call->sleep_ns ? &load.sleeping
            : (*job)->worker       ? &load.working
                                   : &load.waiting);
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
    workers_end_idle(server, false);
    size_t workers = measure(server).waiting && is_resting(server) ? 0 : server->settings->workers;
    vec_each(job, &server->jobs) {
        if ((*job)->worker || (!(*job)->call->sleep_ns && measure(server).working >= workers))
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
    *job = (struct job){server, request, call, .socket = -1, .result = evbuffer_new()};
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
    workers_end_idle(server, true);
}
