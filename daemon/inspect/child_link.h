/* The daemon's end of one inspector process, which is started when needed. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "inspect/protocol.h"

/* Not running when zeroed. */
struct child_link {
    _Atomic pid_t pid; /* any thread may read it */
    int socket;
    bool could_not_start; /* and that has been logged */
};

/*
 * Sends a request with `fd`, if that is not -1, and reads the reply, if `reply` is not NULL.
 * Returns the reply's status. -EPIPE means that the inspector died or spoke nonsense and -ETIMEDOUT
 * that it missed the deadline; it is gone then. -EAGAIN means that it could not be started.
 */
int child_link_call(struct child_link *link, struct inspect_request request,
                    const uint64_t *offsets, int fd, int64_t deadline, struct buffer *reply);
/* Does nothing if it runs. */
int child_link_start(struct child_link *link);
/* The CPU time that it has used; 0 if it does not run. */
int64_t child_link_cpu_ns(const struct child_link *link);
void child_link_stop(struct child_link *link);
