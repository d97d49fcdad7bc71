#include <fcntl.h>
#include <getopt.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/version.h"
#include "control/listener.h"
#include "control/loop.h"
#include "control/server.h"
#include "control/tracking.h"
#include "db/budget.h"
#include "format/schema.h"
#include "inspect/child/main.h"
#include "wire/wire.h"

enum { MAX_FRESH_STARTS = 5, FEWEST_DESCRIPTORS = 20 };
static const int64_t rule_timeout = 10 * SECOND, name_timeout = 60 * SECOND;

struct options {
    const char *config_path, *socket_path, *db_path; /* NULL if not given */
    int client_fd;                                   /* -1 unless this is a private daemon */
    bool only_checks;
};

static const char usage[] =
    "Usage: pmcd [--config FILE] [--socket PATH] [--db PATH] [--check-config]\n"
    "\n"
    "The profiling daemon. It stays in the foreground and logs to stderr. SIGHUP reloads its\n"
    "settings; SIGTERM stores what it has and ends it. Use pmcctl to record and report.\n"
    "\n"
    "  --config FILE   read settings from here (default: " CONFIG_DEFAULT_PATH ", if it exists)\n"
    "  --check-config  check the settings, print them, and exit\n"
    "  --socket PATH   listen here (default: $PMCD_SOCKET, or " WIRE_DEFAULT_SOCKET ")\n"
    "  --db PATH       store here (default: " SCHEMA_DEFAULT_PATH ")\n"
    "  --help          show this text\n"
    "  --version       show the version\n";

static struct options parse_options(int argc, char **argv)
{
    static const struct option known[] = {
        {"config", required_argument, NULL, 'f'},
        {"check-config", no_argument, NULL, 'k'},
        {"socket", required_argument, NULL, 's'},
        {"db", required_argument, NULL, 'd'},
        {"client-fd", required_argument, NULL, 'c'}, /* how pmcctl starts a private daemon */
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {0},
    };
    struct options options = {.socket_path = wire_socket_from_environment(), .client_fd = -1};
    int option;
    while ((option = getopt_long(argc, argv, "hV", known, NULL)) != -1 && option != '?') {
        if (option == 'h' || option == 'V') {
            fputs(option == 'h' ? usage : "pmcd " PMCD_VERSION "\n", stdout);
            exit(0);
        }
        if (option == 'c')
            options.client_fd = (int)strtol(optarg, NULL, 10);
        else if (option == 'k')
            options.only_checks = true;
        else
            *(option == 's'   ? &options.socket_path
              : option == 'd' ? &options.db_path
                              : &options.config_path) = optarg;
    }
    if (option == '?' || optind < argc) {
        log_line("%ssee 'pmcd --help'", option == '?' ? "" : "it takes no arguments; ");
        exit(2);
    }
    return options;
}

static int prepare_process(struct error *error)
{
    AUTO_FREE char *self = file_read_link(AT_FDCWD, "/proc/self");
    if (!self || strtol(self, NULL, 10) != getpid())
        return fail(error, ENOTSUP,
                    "/proc does not show this pid namespace" CURE
                    "mount one that does, as 'unshare --mount-proc' would");
    TRY(clock_read_namespace(error));
    file_raise_limit();
    /* With fewer, whichever library asked next would fail, in words that hide the reason. */
    long descriptors = sysconf(_SC_OPEN_MAX);
    if (descriptors < FEWEST_DESCRIPTORS)
        return fail(error, EMFILE,
                    "too few descriptors: pmcd cannot start with %ld" CURE
                    "raise its limit (LimitNOFILE=, ulimit -n)",
                    descriptors);
    /* Our memory holds other processes' stacks. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});

    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGTERM);
    sigaddset(&ending, SIGINT);
    sigaddset(&ending, SIGHUP);
    sigprocmask(SIG_BLOCK, &ending, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    budget_install();
    return 0;
}

DEFINE_CLEANUP(struct inspector *, inspector_free)
DEFINE_CLEANUP(struct mailbox *, mailbox_free)

static void on_database_lost(void *argument)
{
    server_shut_down(argument);
}

/* Returns 1 if the database was lost, and it should begin again on a new one. */
static int serve_database(struct daemon daemon, struct store_place *place,
                          const struct listener *listener, struct error *error)
{
    CLEANUP(mailbox_freep) struct mailbox *mailbox = daemon.mailbox = mailbox_new();
    struct inspector *rules = daemon.inspectors[0], *names = daemon.inspectors[1];
    TRY(store_open(place, daemon.config, names,
                   (struct completion){mailbox, on_database_lost, &daemon}, &daemon.store, error));
    AUTO_FREE char *db_path = realpath(place->path, NULL);
    daemon.db_path = db_path ?: place->path;

    int result = collector_new(store_row_ids(daemon.store), rules, names, &daemon.collector, error);
    if (result == 0)
        tracking_begin(&daemon);
    if (result == 0 && !daemon.is_private) {
        log_line("listening on %s, storing in %s", listener->path, daemon.db_path);
        if (daemon.connector.code)
            log_line("following processes by perf records alone: %s",
                     ERROR_TEXT(&daemon.connector));
    }
    result = result ?: loop_run(&daemon, listener->fd, error);
    collector_free(daemon.collector);
    bool is_whole = store_close(daemon.store) == 0;
    if (result == 0 && !daemon.is_private && !daemon.was_told_to_end)
        return 1;
    return is_whole ? result
                    : fail(error, EIO, "not everything could be stored" CURE "check the disk of %s",
                           daemon.db_path);
}

static int open_places(const struct options *options, const struct config *config,
                       const char *db_path, struct listener *listener, struct error *error)
{
    if (strcmp(db_path, SCHEMA_DEFAULT_PATH) == 0 && mkdir(SCHEMA_DEFAULT_DIRECTORY, 0750) == 0 &&
        chown(SCHEMA_DEFAULT_DIRECTORY, -1, config->gid) < 0)
        log_line("cannot give " SCHEMA_DEFAULT_DIRECTORY " to the group %s: %m", config->group);
    /* A copy for the loop to close, so that main() can still tell the client of a failure. */
    if (options->client_fd >= 0) {
        listener->fd = dup(options->client_fd);
        return 0;
    }
    const char *socket_path = options->socket_path ?: config->socket;
    if (strcmp(socket_path, WIRE_DEFAULT_SOCKET) == 0)
        mkdir("/run/pmcd", 0755);
    return listener_open(listener, socket_path, error);
}

static int serve(const struct options *options, struct error *error)
{
    bool is_private = options->client_fd >= 0;
    struct config config = config_defaults();
    /* Its file is its user's, to keep for as long as they like. */
    if (is_private)
        config.retention = (struct retention_limits){0};
    else
        TRY(config_load(options->config_path, &config, error));
    if (options->only_checks) {
        if (options->socket_path)
            text_copy(config.socket, sizeof(config.socket), options->socket_path);
        if (options->db_path)
            text_copy(config.database, sizeof(config.database), options->db_path);
        config_print(&config, stdout);
        return 0;
    }
    TRY(prepare_process(error));
    AUTO_FREE char *db_path = mem_strdup(options->db_path ?: config.database);
    CLEANUP(listener_close) struct listener listener = {0};
    TRY(open_places(options, &config, db_path, &listener, error));
    CLEANUP(inspector_freep) struct inspector *rules = NULL, *names = NULL;
    TRY(inspector_new("pmcd-rules", rule_timeout, &rules, error));
    TRY(inspector_new("pmcd-names", name_timeout, &names, error));

    const struct daemon daemon = {.inspectors = {rules, names},
                                  .config_path = options->config_path,
                                  .config = &config,
                                  .started_ns = clock_unix(),
                                  .is_private = is_private};
    struct store_place place = {db_path, !is_private, config.gid};
    int result = 1;
    for (int starts = 0; result == 1;) {
        int64_t began = clock_monotonic();
        result = serve_database(daemon, &place, &listener, error);
        starts = clock_monotonic() - began < MINUTE ? starts + 1 : 0;
        if (result == 1 && starts == MAX_FRESH_STARTS)
            result = fail(error, EIO,
                          "each new database is lost at once" CURE "check the disk of %s", db_path);
    }
    salvaged_recordings_release(&place.salvaged);
    return result;
}

/* A private daemon's failure to start is its client's to tell. */
static bool tell_client(int fd, const struct error *error)
{
    size_t size;
    AUTO_FREE uint8_t *bytes = wire_pack_error(error, &size);
    return bytes && file_write_all(fd, bytes, size) == 0;
}

/*
 * Left alone, glibc raises both limits to fit the largest block that was ever freed. In time each
 * thread's heap then keeps tens of megabytes at its top, which malloc_trim does not give back.
 */
static void bound_free_memory(void)
{
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    mallopt(M_TRIM_THRESHOLD, 2 << 20);
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], INSPECT_ARGUMENT) == 0)
        inspector_main();
    bound_free_memory();
    struct options options = parse_options(argc, argv);
    struct error error;
    if (serve(&options, &error) == 0)
        return 0;
    if (options.client_fd < 0 || !tell_client(options.client_fd, &error))
        log_line("%s", ERROR_TEXT(&error));
    return 1;
}
