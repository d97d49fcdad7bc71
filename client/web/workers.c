#include "web/workers.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "db/budget.h"
#include "web/body.h"

enum { PIPE_BYTES = 1 << 20, USUAL_HEAP = 24 << 20, ANSWER_FD = 3, SOCKET_FD = 4 };
static const int64_t idle_life = 3 * SECOND;

/* One message on the socket. The answer comes through the pipe, and then its end on the socket. */
struct question {
    const struct route *route;
    char texts[SERVER_LONGEST_URL + SERVER_LARGEST_BODY + 2]; /* the query, a NUL and the body */
};

struct answer_end {
    size_t start; /* what came before is void */
    int status;
    int may_stay;
};

static size_t heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.arena + heap.hblkhd;
}

/* A worker starts with no memory, and would spend a fifth of its time on page faults. */
static void prepare_heap(void)
{
    enum { HUGE_PAGE = 2 << 20 };
    mallopt(M_MMAP_THRESHOLD, USUAL_HEAP + HUGE_PAGE);
    mallopt(M_TRIM_THRESHOLD, 2 * USUAL_HEAP);
    AUTO_FREE char *room = mem_alloc(USUAL_HEAP);
    madvise(room + HUGE_PAGE - (uintptr_t)room % HUGE_PAGE, USUAL_HEAP - HUGE_PAGE, MADV_HUGEPAGE);
}

static bool answer_one(const struct server *server, size_t largest_heap)
{
    static struct question question;
    ssize_t size = recv(SOCKET_FD, &question, sizeof(question) - 1, 0);
    if (size <= (ssize_t)offsetof(struct question, texts))
        return false;
    question.texts[size - offsetof(struct question, texts)] = '\0';
    const char *posted = strchr(question.texts, '\0') + 1;
    struct call *call;
    if (call_parse(question.route, question.texts, *posted ? posted : NULL, &call,
                   &(struct error){0}) < 0)
        return false;
    struct body body = {ANSWER_FD};
    int status = call_run(call, server->settings, server->caches, &body);
    /* A client's own SQL gets no chance to leave anything behind. */
    bool is_plain = !call->sql && !call->sleep_ns;
    call_free(call);
    if (body_finish(&body) < 0)
        return false;
    struct answer_end end = {body.start, status, is_plain && heap_bytes() <= largest_heap};
    return send(SOCKET_FD, &end, sizeof(end), 0) > 0;
}

__attribute__((noreturn)) static void work(const struct server *server, int pipe, int socket)
{
    signal(SIGTERM, SIG_DFL);
    signal(SIGINT, SIG_DFL);
    /* Out of the way first, since it may have the number that the pipe is to get. */
    socket = fcntl(socket, F_DUPFD, SOCKET_FD + 1);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || dup2(pipe, ANSWER_FD) < 0 ||
        dup2(socket, SOCKET_FD) < 0)
        _exit(1);
    closefrom(SOCKET_FD + 1);
    size_t inherited = heap_bytes();
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    /* The query core keeps to the limit and says so. This is for whatever it does not count. */
    rlim_t room = inherited + 2 * server->settings->query_bytes + 3 * (rlim_t)ROUTE_LARGEST_BODY;
    setrlimit(RLIMIT_DATA, &(struct rlimit){room, room});
#endif
    prepare_heap();
    budget_install();
    while (answer_one(server, inherited + 2 * (size_t)USUAL_HEAP)) {
    }
    _exit(1);
}

static struct worker *start(const struct server *server)
{
    int pipes[2], sockets[2];
    if (pipe2(pipes, O_CLOEXEC) < 0)
        return NULL;
    AUTO_CLOSE int pipe = pipes[0], their_pipe = pipes[1];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) < 0)
        return NULL;
    AUTO_CLOSE int socket = sockets[0], their_socket = sockets[1];
    fcntl(pipe, F_SETPIPE_SZ, PIPE_BYTES);
    pid_t pid = fcntl(pipe, F_SETFL, O_NONBLOCK) < 0 ? -1 : fork();
    if (pid == 0)
        work(server, their_pipe, their_socket);
    if (pid < 0)
        return NULL;
    return mem_copy(&(struct worker){pid, take_fd(&socket), take_fd(&pipe)}, sizeof(struct worker));
}

struct worker *workers_ask(struct server *server, const struct route *route, const char *query,
                           struct evbuffer *body)
{
    struct iovec parts[] = {{&route, offsetof(struct question, texts)},
                            {(char *)query, strlen(query) + 1},
                            {evbuffer_pullup(body, -1), evbuffer_get_length(body)}};
    /* An idle one may have been killed. */
    for (bool is_new = false; !is_new;) {
        is_new = !server->idle.len;
        struct worker *worker = is_new ? start(server) : server->idle.at[--server->idle.len];
        if (!worker ||
            sendmsg(worker->socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = LENGTH(parts)},
                    MSG_DONTWAIT) > 0)
            return worker;
        int cause = errno;
        worker_end(worker);
        errno = cause;
    }
    return NULL;
}

int worker_read(struct worker *worker, struct evbuffer *answer)
{
    /* First, since all that was written before the end is then in the pipe. */
    struct answer_end end;
    ssize_t got, size = recv(worker->socket, &end, sizeof(end), MSG_DONTWAIT);
    if (size != sizeof(end) && (size >= 0 || errno != EAGAIN))
        return -1;
    static char bytes[1 << 16]; /* the next worker is forked from here, and inherits the stack */
    while ((got = read(worker->pipe, bytes, sizeof(bytes))) > 0)
        if (evbuffer_add(answer, bytes, got) < 0)
            return -1;
    if (size < 0)
        return 0;
    evbuffer_drain(answer, end.start);
    worker->may_stay = end.may_stay;
    return end.status;
}

void workers_keep(struct server *server, struct worker *worker)
{
    worker->idle_since = clock_monotonic();
    if (worker->may_stay)
        vec_add(&server->idle, worker);
    else
        worker_end(worker);
}

int worker_end(struct worker *worker)
{
    int status = 0;
    kill(worker->pid, SIGKILL);
    waitpid(worker->pid, &status, 0);
    close(worker->socket);
    close(worker->pipe);
    free(worker);
    return status;
}

void workers_end_idle(struct server *server, bool all)
{
    size_t kept = 0;
    vec_each(worker, &server->idle) {
        if (all || clock_monotonic() - (*worker)->idle_since > idle_life)
            worker_end(*worker);
        else
            server->idle.at[kept++] = *worker;
    }
    server->idle.len = kept;
    if (all)
        vec_free(&server->idle);
}
