#include "control/access.h"

/* However many confined users there are, half of everything stays for the trusted. */
enum { MAX_CONNECTIONS = 512, CONNECTIONS_PER_USER = 16, MAX_RECORDINGS = 64 };

static bool is_in_group(const struct ucred *peer, int fd, gid_t gid)
{
    if (gid == CONFIG_NO_GROUP || peer->gid == gid)
        return gid != CONFIG_NO_GROUP;
    socklen_t size = 0;
    getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);
    AUTO_FREE gid_t *groups = mem_alloc(size + sizeof(*groups));
    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
        return false;
    for (size_t i = 0; i < size / sizeof(*groups); i++)
        if (groups[i] == gid)
            return true;
    return false;
}

int access_check(const struct connection *connection, struct error *error)
{
    const struct config *config = connection->daemon->config;
    if (connection->is_confined && !config->allow_users)
        return fail(
            error, EACCES,
            "no permission: this daemon admits only root and the group %s, and you are uid %u" CURE
            "use sudo, join that group, have allow_users set in pmcd.conf, or record without the "
            "daemon: pmcctl --db FILE record",
            config->group, connection->peer.uid);
    return 0;
}

int access_admit(struct connection *connection, int fd, struct error *error)
{
    const struct daemon *daemon = connection->daemon;
    uid_t uid = connection->peer.uid;
    connection->is_confined =
        uid != 0 && uid != geteuid() && !is_in_group(&connection->peer, fd, daemon->config->gid);
    TRY(access_check(connection, error));
    size_t confined = 0, own = 0;
    vec_each(other, &daemon->connections) {
        confined += (*other)->is_confined;
        own += (*other)->peer.uid == uid;
    }
    if (connection->is_confined && own > CONNECTIONS_PER_USER)
        return fail(error, EBUSY, "you have %d connections to the daemon already" CURE "close one",
                    CONNECTIONS_PER_USER);
    if (daemon->connections.len > MAX_CONNECTIONS ||
        (connection->is_confined && confined > MAX_CONNECTIONS / 2))
        return fail(error, EBUSY, "the daemon has %zu clients already" CURE "try again later",
                    daemon->connections.len - 1);
    return 0;
}

int access_check_start(const struct connection *connection, const Pmcd__Start *request,
                       struct error *error)
{
    const struct daemon *daemon = connection->daemon;
    size_t confined = 0, own = 0;
    vec_each(other, &daemon->recordings) {
        confined += (*other)->is_confined;
        own += (*other)->owner.uid == connection->peer.uid;
    }
    if (daemon->recordings.len >= MAX_RECORDINGS ||
        (connection->is_confined && confined >= MAX_RECORDINGS / 2))
        return fail(error, EBUSY, "%zu recordings are running, which is the limit" CURE "stop one",
                    daemon->recordings.len);
    if (!connection->is_confined)
        return 0;
    bool is_of_tasks = request->target == PMCD__START__TARGET__PROCESSES ||
                       request->target == PMCD__START__TARGET__THREADS ||
                       request->target == PMCD__START__TARGET__COMMAND ||
                       request->target == PMCD__START__TARGET__UNDER ||
                       request->target == PMCD__START__TARGET__NAMED ||
                       request->target == PMCD__START__TARGET__USERS;
    if (!is_of_tasks || request->persist)
        return fail(error, EACCES,
                    "no permission: -a, -C, -G and --persist are for root and the group %s" CURE
                    "measure your own programs with -p, -t or -- COMMAND",
                    daemon->config->group);
    if (own >= daemon->config->user_recordings)
        return fail(error, EBUSY,
                    "you have %zu recordings running, which is what user_recordings allows" CURE
                    "stop one",
                    own);
    return 0;
}
