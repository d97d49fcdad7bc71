/*
 * A queue of questions about modules, answered one by one by an unprivileged process. A thread of
 * its own does the waiting. The daemon has one inspector for unwind rules and one for names, so
 * that slow names never hold up rules.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/mem.h"
#include "inspect/module.h"
#include "inspect/protocol.h"
#include "sync/mailbox.h"

struct inspector;

struct inquiry {
    enum inspect_verb verb;
    struct module *module; /* a reference */
    VEC(uint64_t) offsets; /* at most INSPECT_MAX_OFFSETS; sorted for generated code */
    struct completion done;

    int result; /* after a failure the module is not asked about again, unless it was -EAGAIN */
    struct buffer reply;
    char missing_id[INSPECT_MAX_BUILD_ID + 1]; /* of a debug file that was looked for in vain */
    struct inspector *inspector;
};

int inspector_new(const char *thread_name, int64_t patience_ns, struct inspector **inspector,
                  struct error *error);
/* Answers what is queued first. */
void inspector_free(struct inspector *inspector);
/* Any thread may ask. The inquiry must be left alone until `done` is called. */
void inspector_ask(struct inspector *inspector, struct inquiry *inquiry);
void inspector_ask_and_wait(struct inspector *inspector, struct inquiry *inquiry);
/* Of its process, or 0 while it has none. */
pid_t inspector_pid(const struct inspector *inspector);
/* Lets go of a module's file. */
void inspector_forget(struct inspector *inspector, uint64_t serial);

void inquiry_release(struct inquiry *inquiry);
