#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <systemd/sd-daemon.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "db/privilege.h"
#include "push/pause.h"
#include "push/round.h"
#include "push/settings.h"
#include "push/source.h"

enum { EXIT_USAGE = 2 };
static const int64_t first_retry = SECOND, longest_retry = 5 * MINUTE;

static void show_lag(const struct pusher *pusher)
{
    if (pusher->behind_ns)
        sd_notifyf(false, "STATUS=catching up: %s behind",
                   units_duration(clock_unix() - pusher->behind_ns).text);
}

/* It may end at any moment: all that it must remember is on the server. */
static void on_signal(int number)
{
    (void)number;
    _exit(0);
}

__attribute__((noreturn)) static void keep_shipping(struct pusher *pusher, int64_t interval_ns)
{
    signal(SIGTERM, on_signal);
    signal(SIGINT, on_signal);
    int64_t retry_ns = 0, succeeded = clock_monotonic();
    for (bool is_first = true;; is_first = false) {
        struct error error;
        int64_t pause_ns;
        if (round_run(pusher, show_lag, &error) < 0) {
            retry_ns = MIN(retry_ns * 2 ?: MIN(first_retry, interval_ns), longest_retry);
            pause_ns = pause_scatter(retry_ns);
            struct short_text lag = units_duration(clock_monotonic() - succeeded);
            log_line("%s; not up to date for %s, and trying again in %s", ERROR_TEXT(&error),
                     lag.text, units_duration(pause_ns).text);
            sd_notifyf(false, "STATUS=not up to date for %s: %s", lag.text, ERROR_TEXT(&error));
        } else {
            if (is_first || retry_ns)
                log_line("up to date, as host %s", pusher->shipper.host);
            sd_notifyf(false, "STATUS=up to date at %s; %s samples sent",
                       units_time(clock_unix()).text, units_count((int64_t)pusher->samples).text);
            succeeded = clock_monotonic();
            retry_ns = 0;
            pause_ns = pause_scatter(interval_ns);
        }
        pause_for(pause_ns);
    }
}

static int print_schema(const struct settings *settings, struct error *error)
{
    CLEANUP(address_release) struct address address = {0};
    if (settings->server.url)
        TRY(address_read(&address, &settings->server, error));
    tables_print(address.database ?: "pmcd", settings->cluster);
    return fflush(stdout) == 0 ? 0 : fail(error, errno, "cannot write the result: %m");
}

static int run(const struct settings *settings, struct error *error)
{
    if (settings->prints_schema)
        return print_schema(settings, error);
    CLEANUP(pusher_release)
    struct pusher pusher = {{.host = settings->host, .most_rows = settings->batch_rows},
                            settings->db_path,
                            settings->labels.at,
                            settings->once,
                            settings->resends};
    TRY(clickhouse_open(&settings->server, &pusher.shipper.server, error));
    if (settings->init) {
        const struct address *address = clickhouse_address(pusher.shipper.server);
        TRY(tables_create(pusher.shipper.server, settings->cluster, error));
        log_line("%s has the tables, in the database %s%s", address->url, address->database,
                 settings->cluster ? "; do the same on the cluster's other servers" : "");
        return 0;
    }
    TRY(shipper_open(&pusher.shipper, error));
    pusher.source = source_identify(&pusher.shipper, settings->db_path);
    TRY(db_become_reader(settings->db_path, error));
    if (!settings->once)
        keep_shipping(&pusher, settings->interval_ns);
    TRY(round_run(&pusher, show_lag, error));
    log_line("up to date, as host %s; %s samples sent", settings->host,
             units_count((int64_t)pusher.samples).text);
    return 0;
}

int main(int argc, char **argv)
{
    CLEANUP(settings_release) struct settings settings;
    struct error error;
    signal(SIGPIPE, SIG_IGN);
    mallopt(M_MMAP_THRESHOLD, 1 << 20); /* or the heap would keep the room of every large batch */
    if (settings_parse(&settings, argc, argv, &error) < 0) {
        log_line("%s; see 'pmcd-push --help'", ERROR_TEXT(&error));
        return EXIT_USAGE;
    }
    if (run(&settings, &error) == 0)
        return 0;
    log_line("%s", ERROR_TEXT(&error));
    return EXIT_FAILURE;
}
