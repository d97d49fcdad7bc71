#include "control/status.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/version.h"
#include "control/access.h"
#include "system/procfs.h"

/* The files that an inspector maps are the page cache's, and would be there without it. */
static uint64_t memory_of(pid_t pid, bool with_files)
{
    AUTO_CLOSE int proc = open("/proc", O_PATH | O_CLOEXEC);
    AUTO_BUFFER text = {0};
    if (procfs_read(proc, pid, "statm", &text) < 0)
        return 0;
    struct cursor in = cursor_over(text.at, text.len);
    cursor_number(&in, 10);
    uint64_t resident = cursor_number(&in, 10), of_files = cursor_number(&in, 10);
    return (resident - (with_files ? 0 : MIN(of_files, resident))) * sysconf(_SC_PAGESIZE);
}

static void add_costs(const struct daemon *daemon, Pmcd__Status *status)
{
    struct rusage gone = {0};
    getrusage(RUSAGE_CHILDREN, &gone);
    status->cpu_ns =
        clock_read(CLOCK_PROCESS_CPUTIME_ID) +
        clock_of_timespec(gone.ru_utime.tv_sec + gone.ru_stime.tv_sec,
                          (gone.ru_utime.tv_usec + gone.ru_stime.tv_usec) * MICROSECOND);
    status->memory_bytes = memory_of(getpid(), true) + ring_locked_bytes();
    for (size_t i = 0; i < LENGTH(daemon->inspectors) * INSPECTOR_MAX_PROCESSES; i++) {
        pid_t pid = inspector_process(daemon->inspectors[i / INSPECTOR_MAX_PROCESSES],
                                      i % INSPECTOR_MAX_PROCESSES);
        clockid_t clock;
        struct timespec used;
        if (!pid || clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) < 0)
            continue;
        status->cpu_ns += clock_of_timespec(used.tv_sec, used.tv_nsec);
        status->memory_bytes += memory_of(pid, false);
    }
}

int status_send(struct connection *connection)
{
    struct daemon *daemon = connection->daemon;
    struct store_health health = store_health(daemon->store);
    AUTO_FREE char *path = text_clean(daemon->db_path),
                   *config = text_clean(daemon->config_path ?: CONFIG_DEFAULT_PATH);
    AUTO_FREE char *config_error =
        text_clean(daemon->config_error.code ? ERROR_TEXT(&daemon->config_error) : "");
    AUTO_FREE Pmcd__Recording **running =
        mem_zeroed(daemon->recordings.len, sizeof(Pmcd__Recording *));
    struct error_sentence write_error = error_sentence(&health.write_error),
                          connector = error_sentence(&daemon->connector);
    Pmcd__Status status = PMCD__STATUS__INIT;
    status.version = PMCD_VERSION;
    status.pid = getpid();
    status.started_ns = daemon->started_ns;
    status.database = path;
    status.database_bytes = health.file_bytes;
    status.free_bytes = health.free_bytes;
    status.max_size_bytes = daemon->config->retention.max_bytes;
    status.max_age_ns = daemon->config->retention.max_age_ns;
    status.history_age_ns = daemon->config->retention.history_age_ns;
    status.store_error = health.write_error.code ? write_error.text : "";
    status.tracking = (char *)daemon_tracking(daemon);
    status.tracking_reason = connector.text;
    status.config = config;
    status.config_error = connection->is_confined ? "" : config_error;
    status.clients = daemon->connections.len;
    add_costs(daemon, &status);
    status.running = running;
    vec_each(recording, &daemon->recordings)
        if (recording_has_started(*recording) && access_sees(connection, *recording))
            running[status.n_running++] = recording_describe(*recording);

    Pmcd__Loss losses[LOSS_KINDS], *pointers[LOSS_KINDS];
    status.losses = pointers;
    for (int kind = 0; kind < LOSS_KINDS && !connection->is_confined; kind++) {
        pmcd__loss__init(&losses[kind]);
        losses[kind].reason = (char *)loss_reason(kind);
        losses[kind].unit = (char *)loss_unit(kind);
        losses[kind].count = health.losses[kind];
        if (losses[kind].count)
            pointers[status.n_losses++] = &losses[kind];
    }
    Pmcd__Reach reaches[1 + SUM_LEVELS], *reach_pointers[1 + SUM_LEVELS];
    status.reaches = reach_pointers;
    for (int i = 0; i <= SUM_LEVELS && !connection->is_confined; i++) {
        pmcd__reach__init(&reaches[i]);
        reaches[i].resolution_ns = i ? sum_length(i - 1) : 0;
        reaches[i].since_ns = health.reach.since_ns[i];
        if (reaches[i].since_ns)
            reach_pointers[status.n_reaches++] = &reaches[i];
    }
    connection_send(connection, WIRE_REPLY(STATUS, status, &status));
    return 0;
}
