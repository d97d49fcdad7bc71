/*
 * The inspectors that read processes' memory. Each serves one user and is given no file, so one
 * that a program subverts can see nothing of anyone else's. It all belongs to the thread of the
 * mailbox.
 */
#pragma once

#include "base/buffer.h"
#include "inspect/protocol.h"
#include "sync/mailbox.h"
#include "system/procfs.h"

/* The caller sets the first field, and zeroes the rest. */
struct memory_inspectors {
    struct mailbox *mailbox;
    VEC(struct memory_inspector *) all;
    unsigned awaited;
};

struct memory_question {
    int fd; /* from procfs_open_memory; it is closed once it has been used */
    struct proc_owner owner;
    enum inspect_verb verb;
    union {
        struct inspect_app_code code;
        struct inspect_thread thread;
    } asked;
    size_t size;        /* of that */
    mailbox_call *done; /* is given the question, on the same thread */

    int result; /* as from child_link_call */
    struct buffer reply;
    struct memory_inspector *inspector;
};

/* Starts the first, for whoever asks first. Code that runs only once is soon freed. */
void memory_inspectors_warm_up(struct memory_inspectors *inspectors);
/* False, having done nothing, if too much is under way. */
bool memory_inspectors_ask(struct memory_inspectors *inspectors, struct memory_question *question);
/* None may be awaited. */
void memory_inspectors_release(struct memory_inspectors *inspectors);
