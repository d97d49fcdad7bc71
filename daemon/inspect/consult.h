/* Puts one inquiry to one inspector process, finds the files that it asks for, and tries again. */
#pragma once

#include "inspect/child_link.h"
#include "inspect/inspector.h"

/* One process, as the thread that waits for it sees it. */
struct consultant {
    struct child_link link;
    int64_t patience_ns; /* for one inquiry, with all its tries */
    bool is_starved;     /* the last inquiry found no descriptor or process to be had */
};

/* Sets the inquiry's result and reply. For `search_round`, see struct inspect_request. */
void consult(struct consultant *consultant, struct inquiry *inquiry, uint64_t search_round);
/* Has the process, if there is one, close a module's files. */
void consult_forget(struct consultant *consultant, uint64_t serial);
