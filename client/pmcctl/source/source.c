#include "pmcctl/source/source.h"

#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/text.h"
#include "format/open.h"
#include "pmcctl/source/progress.h"
#include "pmcctl/source/revision.h"
#include "pmcd/link.h"
#include "serve/serve.h"

enum { DAEMON_FD = 3 };

int source_find(struct source *source, const struct options *options, struct error *error)
{
    source->db_path = options->db_path;
    if (source->db_path)
        return 0;
    const char *named = options->socket_path ?: wire_socket_from_environment();
    int fd = link_connect(named ?: WIRE_DEFAULT_SOCKET, error);
    if (!named && (fd == -ENOENT || fd == -ECONNREFUSED)) {
        source->db_path = "./pmc.db";
        return 0;
    }
    TRY(fd);
    source->is_connected = true;
    source->socket = fd;
    source->socket_path = named ?: WIRE_DEFAULT_SOCKET;
    return link_greet(fd, &source->revision, error);
}

char *source_find_program(const char *name)
{
    AUTO_FREE char *self = file_read_link(AT_FDCWD, "/proc/self/exe");
    AUTO_FREE char *beside =
        self ? mem_printf("%.*s%s", (int)(text_basename(self) - self), self, name) : NULL;
    return beside && access(beside, X_OK) == 0 ? TAKE(beside) : mem_strdup(name);
}

int source_start_daemon(struct source *source, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail(error, errno, "cannot create a socket: %m");
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, theirs, DAEMON_FD);
    posix_spawn_file_actions_addclosefrom_np(&actions, DAEMON_FD + 1);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDOUT_FILENO);
    /* In a session of its own, out of Ctrl-C's reach. It ends when our end of the socket closes. */
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

    AUTO_FREE char *program = source_find_program("pmcd"), *fd = mem_printf("%d", DAEMON_FD);
    char *arguments[] = {program, "--db", (char *)source->db_path, "--client-fd", fd, NULL};
    int result =
        posix_spawnp(&source->private_daemon, program, &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (result) {
        source->private_daemon = 0;
        return fail(error, result,
                    "cannot start a private pmcd (%s)" CURE "put it beside pmcctl or on PATH",
                    strerror(result));
    }
    scope_close(&theirs);
    source->socket = take_fd(&ours);
    source->is_connected = true;
    return link_greet(source->socket, &source->revision, error);
}

int source_start_scratch_daemon(struct source *source, struct error *error)
{
    AUTO_FREE char *directory = mem_printf("%s/pmcctl-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    if (!mkdtemp(directory))
        return fail(error, errno, "cannot create %s: %m" CURE "set TMPDIR to a writable place",
                    directory);
    source->db_path = source->scratch = mem_printf("%s/pmc.db", directory);
    return source_start_daemon(source, error);
}

static void remove_scratch(char *db_path)
{
    static const char *const suffixes[] = {"", "-wal", "-shm"};
    for (size_t i = 0; i < LENGTH(suffixes); i++) {
        AUTO_FREE char *path = mem_printf("%s%s", db_path, suffixes[i]);
        unlink(path);
    }
    *strrchr(db_path, '/') = '\0';
    rmdir(db_path);
    free(db_path);
}

int source_open_file(struct source *source, struct error *error)
{
    if (access(source->db_path, F_OK) < 0 && errno == ENOENT)
        return fail(error, ENOENT,
                    "there is no daemon to ask and no %s" CURE
                    "make a recording with 'pmcctl record', or name a file with --db",
                    source->db_path);
    return format_open_file(source->db_path, &source->db, &source->writer_is_gone, error);
}

int source_open(struct source *source, const struct options *options, struct error *error)
{
    source->fleet =
        (struct fleet){NULL, options->hosts, options->wanted_labels.at, options->wanted_labels.len};
    source->doing = "reading";
    if (options->clickhouse.url)
        return clickhouse_open(&options->clickhouse, &source->fleet.server, error);
    TRY(source_find(source, options, error));
    return source->is_connected ? 0 : source_open_file(source, error);
}

int source_open_for_change(struct source *source, const struct options *options,
                           struct error *error)
{
    TRY(source_open(source, options, error));
    if (source->is_connected)
        return 0;
    source_close(source);
    return source_start_daemon(source, error);
}

struct relay {
    struct source *source;
    const struct reply_sink *sink;
    int failure; /* the sink's */
};

static int relay_reply(void *context, const Pmcd__Reply *reply)
{
    struct relay *relay = context;
    if (reply->kind_case == PMCD__REPLY__KIND_ENDED && !relay->source->ended)
        relay->source->ended = wire_copy(&reply->base);
    relay->failure = relay->sink ? reply_send(relay->sink, reply) : 0;
    /* Or the rest would be computed and read for nothing, however long that takes. */
    if (relay->failure)
        shutdown(relay->source->socket, SHUT_RDWR);
    return relay->failure;
}

static int call_daemon(struct source *source, const Pmcd__Request *request,
                       const struct reply_sink *sink, struct error *error)
{
    TRY(revision_check(request, source->revision, error));
    struct relay relay = {source, sink};
    int result =
        link_call(source->socket, request, &(struct reply_sink){relay_reply, &relay}, error);
    return relay.failure ? fail(error, -relay.failure, "cannot pass on the reply: %s",
                                strerror(-relay.failure))
                         : result;
}

int source_call(struct source *source, const Pmcd__Request *request, const struct reply_sink *sink,
                struct error *error)
{
    CLEANUP(progress_end) struct progress progress = {source->doing, sink, source->exports_to_file};
    struct reply_sink watched = progress_begin(&progress);
    if (source->is_connected)
        return call_daemon(source, request, &watched, error);
    struct query_caller caller = {
        .uid = geteuid(), .writer_is_gone = source->writer_is_gone, .base_db = source->base_db};
    if (source->fleet.server)
        caller =
            (struct query_caller){.fill_profile = fleet_fill_profile, .context = &source->fleet};
    return serve_request(source->db, request, &caller, &watched, error);
}

static int keep_data(void *bytes, const Pmcd__Reply *reply)
{
    if (reply->kind_case == PMCD__REPLY__KIND_DATA)
        buffer_add(bytes, reply->data.data, reply->data.len);
    return 0;
}

int source_copy_recording(struct source *source, const Pmcd__Filter *filter, struct error *error)
{
    Pmcd__Filter whole = PMCD__FILTER__INIT;
    whole.recording = filter->recording;
    whole.labels = filter->labels;
    whole.n_labels = filter->n_labels;
    Pmcd__Export request = PMCD__EXPORT__INIT;
    request.filter = &whole;
    request.format = "db";
    AUTO_BUFFER bytes = {0};
    TRY(source_call(source, WIRE_REQUEST(DUMP, dump, &request),
                    &(struct reply_sink){keep_data, &bytes}, error));
    source_close(source);
    source->copy = TAKE(bytes.at);
    if (sqlite3_open(":memory:", &source->db) != SQLITE_OK ||
        sqlite3_deserialize(source->db, "main", source->copy, (int64_t)bytes.len,
                            (int64_t)bytes.len, SQLITE_DESERIALIZE_READONLY) != SQLITE_OK)
        return db_fail(source->db, error);
    return format_check_version(source->db, "the daemon's recording", error);
}

void source_close(struct source *source)
{
    sqlite3_close(TAKE(source->db));
    free(TAKE(source->copy));
    if (source->fleet.server)
        clickhouse_close(TAKE(source->fleet.server));
    wire_free_reply(TAKE(source->ended));
    if (source->is_connected)
        close(source->socket);
    if (source->private_daemon)
        waitpid(source->private_daemon, NULL, 0);
    if (source->scratch)
        remove_scratch(TAKE(source->scratch));
    source->is_connected = false;
    source->private_daemon = 0;
}
