#include "control/server.h"

#include "control/access.h"
#include "control/lifecycle.h"
#include "control/reading.h"
#include "control/request.h"
#include "control/temporary.h"

static void note_sent(struct connection *connection)
{
    reading_note_sent(connection->reading);
}

static void note_gone(struct connection *connection)
{
    struct daemon *daemon = connection->daemon;
    reading_withdraw(connection);
    reading_cancel(connection->reading);
    vec_each(recording, &daemon->recordings) {
        if ((*recording)->client == connection) {
            (*recording)->client = NULL;
            lifecycle_stop(*recording, "its client went away", UNKNOWN);
        }
    }
    temporary_forget_client(daemon, connection);
    if (daemon->is_private)
        server_shut_down(daemon);
}

void server_accept(struct daemon *daemon, int fd)
{
    static const struct connection_handlers handlers = {access_admit, reading_serves,
                                                        request_dispatch, note_sent, note_gone};
    connection_open(daemon, fd, &handlers);
}

void server_shut_down(struct daemon *daemon)
{
    daemon->end_reason = daemon->was_told_to_end || daemon->is_private ? "the daemon shut down"
                                                                       : "the database was lost";
    daemon->is_ending = true;
    vec_each(recording, &daemon->recordings)
        lifecycle_note_shutdown(*recording);
    vec_each(connection, &daemon->connections)
        reading_cancel((*connection)->reading);
    daemon_check_end(daemon);
}
