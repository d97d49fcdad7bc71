#include "control/request.h"

#include "base/text.h"
#include "base/version.h"
#include "control/access.h"
#include "control/lifecycle.h"
#include "control/live.h"
#include "control/reading.h"
#include "control/start.h"
#include "control/status.h"

/* What a handler returns if it will call connection_finish itself. */
enum { LATER = 1 };

static int greet(struct connection *connection, struct error *error)
{
    const Pmcd__Request *request = connection->request;
    connection->is_closing = true;
    if (request->kind_case != PMCD__REQUEST__KIND_HELLO)
        return fail(error, EINVAL, "the first request must be a Hello with protocol = %d",
                    WIRE_PROTOCOL);
    /* A newer client learns our version from the reply, and can keep to it. */
    if (request->hello->protocol < 1)
        return fail(error, ENOTSUP, "there is no protocol 0" CURE "this daemon speaks protocol %d",
                    WIRE_PROTOCOL);
    connection->is_closing = false;
    connection->greeted = true;
    uint64_t theirs = request->hello->pid_namespace;
    connection->in_other_pid_namespace = theirs && theirs != wire_pid_namespace();

    Pmcd__Hello hello = PMCD__HELLO__INIT;
    hello.protocol = WIRE_PROTOCOL;
    hello.version = PMCD_VERSION;
    hello.revision = WIRE_REVISION;
    connection_send(connection, WIRE_REPLY(HELLO, hello, &hello));
    return 0;
}

static bool is_meant(const struct connection *connection, const struct recording *recording,
                     const char *reference)
{
    return recording_has_started(recording) && access_sees(connection, recording) &&
           (!*reference || recording_is_called(recording, reference));
}

/* Finds the running recording that `reference` names. It is no failure if there is none. */
static int find_running(const struct connection *connection, const char *reference,
                        struct recording **found, struct error *error)
{
    /* A confined user's choice of a name must not get in a trusted one's way. */
    bool has_trusted = false;
    vec_each(item, &connection->daemon->recordings)
        has_trusted |= is_meant(connection, *item, reference) && !(*item)->is_confined;
    AUTO_BUFFER choices = {0};
    size_t count = 0;
    *found = NULL;
    vec_each(item, &connection->daemon->recordings) {
        struct recording *recording = *item;
        if (!is_meant(connection, recording, reference) ||
            (*reference && has_trusted && recording->is_confined))
            continue;
        *found = recording;
        buffer_printf(&choices, "%s%lld (%.40s)", count++ ? ", " : "",
                      (long long)recording->totals.recording_id,
                      recording->name ?: recording->target);
    }
    if (!*reference && count == 0)
        return fail(error, EALREADY,
                    "no recording is running" CURE "'pmcctl list' shows past ones");
    if (count > 1)
        return fail(error, EINVAL, "%zu recordings are running, so name one: %s", count,
                    choices.at);
    return 0;
}

static int start(struct connection *connection, struct error *error)
{
    struct daemon *daemon = connection->daemon;
    const Pmcd__Start *request = connection->request->start;
    TRY(access_check_start(connection, request, error));
    if (request->temporary && (request->detach || request->persist))
        return fail(error, EINVAL,
                    "a temporary recording ends with its client, so it cannot detach or persist");
    /* A confined user's names are their own, so that nobody can take another's. */
    vec_each(other, &daemon->recordings)
        if (text_equal((*other)->name, request->name) &&
            ((*other)->owner.uid == connection->peer.uid ||
             (!connection->is_confined && !(*other)->is_confined)))
            return fail(error, EBUSY,
                        "a recording named '%s' is running" CURE "stop it, or choose another name",
                        request->name);

    Pmcd__Start *copy = wire_copy(&request->base);
    if (!copy)
        return fail(error, ENOMEM, "out of memory");
    CLEANUP(recording_freep)
    struct recording *recording =
        recording_new(daemon, copy, (struct user){connection->peer.uid, connection->peer.gid});
    recording->starter = recording->client = connection;
    recording->client_pid = connection->peer.pid;
    recording->is_confined = connection->is_confined;
    TRY(start_check(recording, error));
    lifecycle_start(TAKE(recording));
    return LATER;
}

static int stop(struct connection *connection, struct error *error)
{
    const Pmcd__Stop *request = connection->request->stop;
    struct recording *recording;
    TRY(find_running(connection, request->recording, &recording, error));
    if (!recording && connection->daemon->is_ending)
        return fail(error, EALREADY,
                    "that recording is not running, and the daemon is shutting down");
    if (!recording) { /* the database can tell whether it is over or never was */
        reading_start(connection);
        return LATER;
    }
    bool command_ended =
        request->command_case == PMCD__STOP__COMMAND_EXIT_CODE && recording->client == connection;
    vec_add(&recording->waiters, connection);
    lifecycle_stop(recording, command_ended ? "the command ended" : "it was stopped",
                   command_ended ? request->exit_code & 0xff : UNKNOWN);
    return LATER;
}

static int read_live(struct connection *connection, struct error *error)
{
    struct recording *recording;
    TRY(find_running(connection, connection->request->read->recording, &recording, error));
    return live_read(connection, recording, error) ?: LATER;
}

static int handle(struct connection *connection, struct error *error)
{
    const Pmcd__Request *request = connection->request;
    if (!connection->greeted || request->kind_case == PMCD__REQUEST__KIND_HELLO)
        return greet(connection, error);
    TRY(access_check(connection, error));
    if (request->kind_case == PMCD__REQUEST__KIND_STATUS)
        return status_send(connection);
    if (request->kind_case == PMCD__REQUEST__KIND_STOP)
        return stop(connection, error);
    if (request->kind_case == PMCD__REQUEST__KIND_READ)
        return read_live(connection, error);
    if (connection->daemon->is_ending)
        return fail(error, EBUSY, "the daemon is shutting down" CURE "try again when it is back");
    if (request->kind_case == PMCD__REQUEST__KIND_START)
        return start(connection, error);
    if (!reading_serves(request))
        return fail(error, ENOTSUP,
                    "pmcd " PMCD_VERSION " does not know this request" CURE
                    "upgrade it, or check the message");
    reading_start(connection);
    return LATER;
}

void request_dispatch(struct connection *connection)
{
    struct error error;
    int result = handle(connection, &error);
    if (result != LATER)
        connection_finish(connection, result < 0 ? &error : NULL);
}
