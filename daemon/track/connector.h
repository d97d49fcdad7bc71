/* The kernel's netlink proc connector: forks, execs and exits of the whole machine. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "track/event.h"

/* Returns a subscribed, non-blocking socket. The error says why the connector is silent here. */
int connector_open(struct error *error);
void connector_close(int fd);
/* Appends the events that wait. Returns whether the socket overflowed and lost some. */
bool connector_drain(int fd, task_event_list *events);
/* False if the message is malformed, or of no interest. */
bool connector_parse(struct cursor message, struct task_event *event);
