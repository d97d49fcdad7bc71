/* Puts one inspection to one inspector process, finds the files that it asks for, and tries again.
 */
#pragma once

#include "inspect/child_link.h"
#include "inspect/inspector.h"

/* One process, as the thread that waits for it sees it. */
struct inspector_child {
    struct child_link link;
    int64_t timeout_ns;   /* for one inspection, with all its tries */
    bool lacks_resources; /* the last inspection found no descriptor or process to be had */
};

/* Sets the inspection's result and reply. For `search_round`, see struct inspect_request. */
void exchange_run(struct inspector_child *child, struct inspection *inspection,
                  uint64_t search_round);
/* Has the process, if there is one, close a module's files. */
void exchange_forget(struct inspector_child *child, uint64_t serial);
