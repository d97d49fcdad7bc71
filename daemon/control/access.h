/* Who may ask for what, by the credentials that the kernel gives for the socket's peer. */
#pragma once

#include "control/recording.h"

/* Decides whether a new client is trusted, confined to its own, or turned away. */
int access_admit(struct connection *connection, int fd, struct error *error);
/* Before each request, since a reload can shut confined users out. */
int access_check(const struct connection *connection, struct error *error);
int access_check_start(const struct connection *connection, const Pmcd__Start *request,
                       struct error *error);

static inline bool access_sees(const struct connection *connection,
                               const struct recording *recording)
{
    /* What someone began while in the group is not theirs to see once they have left it. */
    return !connection->is_confined ||
           (recording->is_confined && recording->owner.uid == connection->peer.uid);
}
