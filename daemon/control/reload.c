#include "control/reload.h"

#include <systemd/sd-daemon.h>

#include "base/log.h"
#include "control/lifecycle.h"

struct reload {
    struct daemon *daemon;
    struct config config;
    struct error error;
};

static void read_file(void *argument)
{
    struct reload *reload = argument;
    config_load(reload->daemon->config_path, &reload->config, &reload->error);
}

static void keep_until_restart(const char *key, char *wanted, const char *running)
{
    if (strcmp(wanted, running) != 0)
        log_line("%s stays %s until a restart", key, running);
    memcpy(wanted, running, strlen(running) + 1);
}

static void apply(struct daemon *daemon, struct config *config)
{
    keep_until_restart("socket", config->socket, daemon->config->socket);
    keep_until_restart("database", config->database, daemon->config->database);
    keep_until_restart("group", config->group, daemon->config->group);
    config->gid = daemon->config->gid;
    *daemon->config = *config;
    store_configure(daemon->store, config);
    vec_each(recording, &daemon->recordings)
        if ((*recording)->is_confined && !config->allow_users)
            lifecycle_stop(*recording, "allow_users was turned off", UNKNOWN);
}

static void begin(struct daemon *daemon);

static void on_read(void *argument)
{
    AUTO_FREE struct reload *reload = argument;
    struct daemon *daemon = reload->daemon;
    daemon->config_error = reload->error;
    if (reload->error.code) {
        log_line("%s; the settings stay as they were", ERROR_TEXT(&reload->error));
    } else {
        apply(daemon, &reload->config);
        log_line("reloaded %s", daemon->config_path ?: CONFIG_DEFAULT_PATH);
    }
    if (--daemon->reloads_wanted)
        begin(daemon);
    else if (!daemon->is_ending)
        sd_notify(0, "READY=1");
}

static void begin(struct daemon *daemon)
{
    struct reload *reload = NEW(struct reload);
    reload->daemon = daemon;
    daemon_run_job(daemon, read_file, on_read, reload);
}

void reload_start(struct daemon *daemon)
{
    if (daemon->is_private || daemon->is_ending)
        return;
    /* The one under way may have read the file before its latest change. */
    daemon->reloads_wanted = daemon->reloads_wanted ? 2 : 1;
    if (daemon->reloads_wanted > 1)
        return;
    sd_notify(0, "RELOADING=1");
    begin(daemon);
}
