/* Where requests go: to the daemon, to a private one started for this command, to a file, or to a
 * fleet store. */
#pragma once

#include "fleet/fleet.h"
#include "pmcctl/cli/options.h"
#include "query/query.h"

/* Closed when zeroed. */
struct source {
    bool is_connected;
    int socket;
    const char *socket_path; /* NULL unless it is a shared daemon */
    const char *db_path;     /* NULL if it is */
    uint32_t revision;       /* of the daemon */
    pid_t private_daemon;
    char *scratch; /* a database that goes with the private daemon, and its directory too */
    sqlite3 *db;
    sqlite3 *base_db; /* borrowed; see struct query_caller */
    void *copy;       /* the bytes of `db`, if it is in memory */
    bool writer_is_gone;
    const char *doing; /* for the line that shows a long request; NULL for none */
    bool exports_to_file;
    struct fleet fleet; /* if it has a server */
    Pmcd__Reply *ended; /* if that came unasked among the replies to a request */
};

#define AUTO_SOURCE CLEANUP(source_close) struct source

/* Connects to a daemon if one was named or listens. Otherwise it only sets `db_path`. */
int source_find(struct source *source, const struct options *options, struct error *error);
/* For what source_find left without a daemon. */
int source_start_daemon(struct source *source, struct error *error);
/* For what only a daemon can do, but should leave no database behind. */
int source_start_scratch_daemon(struct source *source, struct error *error);
int source_open_file(struct source *source, struct error *error);
/* source_find, then source_open_file if need be. */
int source_open(struct source *source, const struct options *options, struct error *error);
/* Likewise, but with a private daemon on the file, which must exist. */
int source_open_for_change(struct source *source, const struct options *options,
                           struct error *error);

/* Trades a daemon for a database in memory, with just the recording that the filter names. */
int source_copy_recording(struct source *source, const Pmcd__Filter *filter, struct error *error);
int source_call(struct source *source, const Pmcd__Request *request, const struct reply_sink *sink,
                struct error *error);
/* Waits for a private daemon to finish. */
void source_close(struct source *source);

/* Another of our programs, as a new string: the one beside pmcctl, or else its name for PATH. */
char *source_find_program(const char *name);
