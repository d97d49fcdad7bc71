#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/version.h"
#include "control/listener.h"
#include "control/loop.h"
#include "inspect/child/main.h"
#include "track/connector.h"
#include "wire/wire.h"

#define DEFAULT_DB "/var/lib/pmcd/pmc.db"

static const int64_t rule_patience = 10 * SECOND, name_patience = 60 * SECOND;

struct options {
    const char *socket_path, *db_path;
    int client_fd; /* -1 unless this is a private daemon */
};

static const char usage[] =
    "Usage: pmcd [--socket PATH] [--db PATH]\n"
    "\n"
    "The profiling daemon. It stays in the foreground and logs to stderr; SIGTERM stores\n"
    "what it has and ends it. Use pmcctl to record and report.\n"
    "\n"
    "  --socket PATH  listen here (default: $PMCD_SOCKET, or " WIRE_DEFAULT_SOCKET ")\n"
    "  --db PATH      store here (default: " DEFAULT_DB ")\n"
    "  --help         show this text\n"
    "  --version      show the version\n";

static struct options parse_options(int argc, char **argv)
{
    static const struct option known[] = {
        {"socket", required_argument, NULL, 's'},
        {"db", required_argument, NULL, 'd'},
        {"client-fd", required_argument, NULL, 'c'}, /* how pmcctl starts a private daemon */
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {0},
    };
    struct options options = {wire_socket_from_environment() ?: WIRE_DEFAULT_SOCKET, DEFAULT_DB,
                              -1};
    int option;
    while ((option = getopt_long(argc, argv, "hV", known, NULL)) != -1 && option != '?') {
        if (option == 'h' || option == 'V') {
            fputs(option == 'h' ? usage : "pmcd " PMCD_VERSION "\n", stdout);
            exit(0);
        }
        if (option == 'c')
            options.client_fd = (int)strtol(optarg, NULL, 10);
        else
            *(option == 's' ? &options.socket_path : &options.db_path) = optarg;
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
                    "/proc does not show this pid namespace; mount one that does, "
                    "as 'unshare --mount-proc' would");
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    /* Our memory holds other processes' stacks. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});

    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGTERM);
    sigaddset(&ending, SIGINT);
    sigprocmask(SIG_BLOCK, &ending, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    return 0;
}

DEFINE_CLEANUP(struct inspector *, inspector_free)
DEFINE_CLEANUP(struct mailbox *, mailbox_free)

static int serve(const struct options *options, struct error *error)
{
    bool is_private = options->client_fd >= 0;
    TRY(prepare_process(error));
    if (strcmp(options->db_path, DEFAULT_DB) == 0)
        mkdir("/var/lib/pmcd", 0750);
    if (!is_private && strcmp(options->socket_path, WIRE_DEFAULT_SOCKET) == 0)
        mkdir("/run/pmcd", 0755);
    CLEANUP(listener_close) struct listener listener = {0};
    if (!is_private)
        TRY(listener_open(&listener, options->socket_path, error));

    CLEANUP(mailbox_freep) struct mailbox *mailbox = mailbox_new();
    CLEANUP(inspector_freep) struct inspector *rules = NULL, *names = NULL;
    TRY(inspector_new("pmcd-rules", rule_patience, &rules, error));
    TRY(inspector_new("pmcd-names", name_patience, &names, error));
    struct daemon daemon = {
        .mailbox = mailbox, .started_ns = clock_unix(), .is_private = is_private};
    TRY(store_open(options->db_path, is_private ? 0600 : 0640, names, &daemon.store, error));
    AUTO_FREE char *db_path = realpath(options->db_path, NULL);
    daemon.db_path = db_path ?: options->db_path;
    connector_close(connector_open(&daemon.connector));

    int result = collector_new(store_row_ids(daemon.store), rules, names, &daemon.collector, error);
    if (result == 0 && !is_private) {
        collector_warm_up(daemon.collector);
        log_line("listening on %s, storing in %s", options->socket_path, daemon.db_path);
        if (daemon.connector.code)
            log_line("following processes by perf records alone: %s", daemon.connector.text);
    }
    /* A copy for the loop to close, so that main() can still tell the client of a failure. */
    result = result ?: loop_run(&daemon, is_private ? dup(options->client_fd) : listener.fd, error);
    collector_free(daemon.collector);
    if (store_close(daemon.store) < 0)
        return fail(error, EIO, "not everything could be stored; check the disk of %s",
                    daemon.db_path);
    return result;
}

/* A private daemon's failure to start is its client's to tell. */
static bool tell_client(int fd, const struct error *error)
{
    Pmcd__Error message = PMCD__ERROR__INIT;
    message.code = wire_code_from_errno(error->code);
    message.message = (char *)error->text;
    size_t size;
    AUTO_FREE uint8_t *bytes = wire_pack(&WIRE_REPLY(ERROR, error, &message)->base, &size);
    return bytes && file_write_all(fd, bytes, size) == 0;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], INSPECT_ARGUMENT) == 0)
        inspector_main();
    struct options options = parse_options(argc, argv);
    struct error error;
    if (serve(&options, &error) == 0)
        return 0;
    if (options.client_fd < 0 || !tell_client(options.client_fd, &error))
        log_line("%s", error.text);
    return 1;
}
