#include "control/temporary.h"

#include <inttypes.h>

#include "base/log.h"

struct temporary {
    struct daemon *daemon;
    int64_t id;
    const struct connection *client; /* NULL once it has gone */
    bool has_ended;
};

static void delete_recording(void *argument)
{
    const struct temporary *temporary = argument;
    struct error error;
    if (store_delete(temporary->daemon->store, temporary->id, &error) < 0)
        log_line("cannot delete the temporary recording %" PRId64 ": %s", temporary->id,
                 ERROR_TEXT(&error));
}

static void delete_abandoned(struct daemon *daemon)
{
    size_t kept = 0;
    vec_each(item, &daemon->temporaries) {
        if (!(*item)->has_ended || ((*item)->client && !daemon->is_ending))
            daemon->temporaries.at[kept++] = *item;
        else if (event_base_got_exit(daemon->base)) /* no loop is left to wait for a job */
            free(*item);
        else
            daemon_run_job(daemon, delete_recording, free, *item);
    }
    daemon->temporaries.len = kept;
    if (!kept)
        vec_free(&daemon->temporaries);
}

void temporary_note_start(const struct recording *recording)
{
    if (!recording->request->temporary)
        return;
    struct temporary *temporary = NEW(struct temporary);
    *temporary =
        (struct temporary){recording->daemon, recording->totals.recording_id, recording->client};
    vec_add(&recording->daemon->temporaries, temporary);
}

void temporary_note_end(const struct recording *recording)
{
    vec_each(item, &recording->daemon->temporaries)
        (*item)->has_ended |= (*item)->id == recording->totals.recording_id;
    delete_abandoned(recording->daemon);
}

void temporary_forget_client(struct daemon *daemon, const struct connection *client)
{
    vec_each(item, &daemon->temporaries)
        if ((*item)->client == client)
            (*item)->client = NULL;
    delete_abandoned(daemon);
}
