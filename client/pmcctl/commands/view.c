/* Runs pmcd-web for one person, and sends their browser there. */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <spawn.h>
#include <sys/random.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/log.h"
#include "pmcctl/commands/commands.h"
#include "pmcctl/commands/export.h"
#include "pmcctl/source/answer.h"

enum { LISTENER_FD = 3, BACKLOG = 64, TOKEN_BYTES = 24 };
enum file { TOKEN, LINK, COPY, COPY_WAL, COPY_INDEX, FILES };
static const char *const file_names[FILES] = {"token", "open.html", "pmc.db", "pmc.db-wal",
                                              "pmc.db-shm"};

struct view {
    char *directory; /* which only we can enter */
    char *paths[FILES];
    pid_t server;
};

static void view_release(struct view *view)
{
    if (view->server) {
        kill(view->server, SIGTERM);
        waitpid(view->server, NULL, 0);
    }
    for (enum file file = 0; file < FILES && view->paths[file]; file++) {
        unlink(view->paths[file]);
        free(view->paths[file]);
    }
    if (view->paths[0])
        rmdir(view->directory);
    free(view->directory);
}

static int make_directory(struct view *view, struct error *error)
{
    view->directory = mem_printf("%s/pmcctl-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    if (!mkdtemp(view->directory))
        return fail(error, errno, "cannot create %s: %m" CURE "set TMPDIR to a writable place",
                    view->directory);
    for (enum file file = 0; file < FILES; file++)
        view->paths[file] = mem_printf("%s/%s", view->directory, file_names[file]);
    return 0;
}

static int write_secret(const char *path, const char *text, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || file_write_all(fd, text, strlen(text)) < 0)
        return fail(error, errno, "cannot write %s: %m" CURE "set TMPDIR to a place with room",
                    path);
    return 0;
}

static int make_token(const struct view *view, struct buffer *token, struct error *error)
{
    uint8_t bytes[TOKEN_BYTES];
    if (getentropy(bytes, sizeof(bytes)) < 0)
        return fail(error, errno, "cannot get random bytes: %m");
    for (size_t i = 0; i < sizeof(bytes); i++)
        buffer_printf(token, "%02x", bytes[i]);
    return write_secret(view->paths[TOKEN], token->at, error);
}

/* A daemon's file may hold what the caller must not see, so they get a copy of the recording. */
static int choose_file(const struct view *view, struct source *source, struct options options,
                       const char **path, struct error *error)
{
    *path = source->is_connected ? view->paths[COPY] : source->db_path;
    if (!source->is_connected)
        return 0;
    Pmcd__Export request = PMCD__EXPORT__INIT;
    request.filter = &options.filter;
    request.format = "db";
    options.output = *path;
    return export_to_output(source, &options, &request, error);
}

/* Returns the socket. */
static int listen_on_loopback(unsigned *port, struct error *error)
{
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, BACKLOG) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) < 0)
        return fail(error, errno, "cannot listen on 127.0.0.1: %m");
    *port = ntohs(address.sin_port);
    return take_fd(&fd);
}

/* Returns 0 or an errno. `listener` may be -1. */
static int start(pid_t *pid, char **arguments, int listener)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (listener >= 0)
        posix_spawn_file_actions_adddup2(&actions, listener, LISTENER_FD);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    /* Ctrl-C is for us, and must not close a browser. */
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    int result = posix_spawnp(pid, arguments[0], &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return result;
}

static int start_server(struct view *view, const char *db, int listener, struct error *error)
{
    AUTO_FREE char *program = source_find_program("pmcd-web"), *fd = mem_printf("%d", LISTENER_FD);
    pid_t pid;
    int result = start(&pid,
                       (char *[]){program, "--db", (char *)db, "--token-file", view->paths[TOKEN],
                                  "--listen-fd", fd, NULL},
                       listener);
    if (result)
        return fail(error, result,
                    "cannot start pmcd-web (%s)" CURE "put it beside pmcctl or on PATH",
                    strerror(result));
    view->server = pid;
    return 0;
}

/* Anyone can read a command's arguments, so the browser gets the token from a file. */
static int open_browser(const struct view *view, const char *url, struct error *error)
{
    char *browser = getenv("BROWSER");
    if (!browser || !*browser)
        browser = getenv("DISPLAY") || getenv("WAYLAND_DISPLAY") ? "xdg-open" : NULL;
    if (!browser)
        return 0;
    AUTO_FREE char *page =
        mem_printf("<!doctype html><meta http-equiv=\"refresh\" content=\"0;url=%s\">\n", url);
    TRY(write_secret(view->paths[LINK], page, error));
    int result = start(NULL, (char *[]){browser, view->paths[LINK], NULL}, -1);
    if (result)
        log_line("cannot run %s (%s); open the address yourself", browser, strerror(result));
    return 0;
}

static int wait_for_end(struct view *view, const sigset_t *signals, struct error *error)
{
    for (int signal; (signal = sigwaitinfo(signals, NULL)) == SIGCHLD || signal < 0;) {
        if (waitpid(view->server, NULL, WNOHANG) != view->server)
            continue;
        view->server = 0;
        return fail(error, EIO, "pmcd-web has ended");
    }
    return 0;
}

int command_view(struct options *options, struct error *error)
{
    if (options->json)
        return fail_usage(error, "view has no JSON form");
    AUTO_SOURCE source = {0};
    AUTO_ANSWER found = {0};
    TRY(source_open(&source, options, error));
    TRY(answer_fetch(&found, &source, WIRE_REQUEST(LOSSES, losses, &options->filter), error));
    const Pmcd__Recording *recording = found.summary->recording;
    if (source.is_connected && !recording->stopped_ns)
        log_line("this is a copy of what it has recorded so far; pmcd-web follows it live");

    CLEANUP(view_release) struct view view = {0};
    const char *db;
    TRY(make_directory(&view, error));
    TRY(choose_file(&view, &source, *options, &db, error));
    source_close(&source);
    sigset_t signals;
    sigemptyset(&signals);
    for (const int *each = (const int[]){SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGCHLD, 0}; *each;
         each++)
        sigaddset(&signals, *each);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    AUTO_BUFFER token = {0};
    unsigned port = 0;
    TRY(make_token(&view, &token, error));
    AUTO_CLOSE int listener = listen_on_loopback(&port, error);
    TRY(listener);
    TRY(start_server(&view, db, listener, error));
    AUTO_FREE char *url = mem_printf("http://pmcd:%s@127.0.0.1:%u/#recording=%lld", token.at, port,
                                     (long long)recording->id);
    puts(url);
    fflush(stdout);
    log_line("whoever has that address can read %s; Ctrl-C ends it",
             db == view.paths[COPY] ? "the recording" : db);
    TRY(open_browser(&view, url, error));
    return wait_for_end(&view, &signals, error);
}
