/* The kernel's netlink proc connector: forks, execs and exits of the whole machine. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "model/task_event.h"

struct connector {
    int fd;               /* subscribed and non-blocking, or -1 */
    struct error failure; /* why it is silent; the code is 0 if it worked when last used */
    bool has_worked;
    int64_t retry_at, retry_pause; /* after a failure */
};
#define CONNECTOR_CLOSED ((struct connector){.fd = -1})

bool connector_open(struct connector *connector);
void connector_close(struct connector *connector);
/*
 * Appends the events that wait. Returns whether some were lost, because the socket overflowed or
 * failed. A socket that has failed is closed.
 */
bool connector_drain(struct connector *connector, task_event_list *events);
/* False if the message is malformed, or of no interest. */
bool connector_parse(struct cursor message, struct task_event *event);
