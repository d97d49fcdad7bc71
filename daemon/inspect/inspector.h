/*
 * A queue of questions about modules, answered by unprivileged processes, each with a thread that
 * does the waiting. One process answers them all, until a question takes long: then another takes
 * those about other modules. No client gets more than two processes at once, and no confined user
 * more than three, so that their slow files hold up nobody else. The daemon has one such queue for
 * unwind rules and one for names.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/mem.h"
#include "inspect/debug_search.h"
#include "inspect/protocol.h"
#include "model/module.h"
#include "sync/mailbox.h"

enum { INSPECTOR_MAX_PROCESSES = 8 };

struct inspector;

struct inspection {
    enum inspect_verb verb;
    struct module *module; /* a reference */
    VEC(uint64_t) offsets; /* at most INSPECT_MAX_OFFSETS; sorted for generated code */
    uint64_t client;       /* stands for the recording that asks, and is larger for a later one */
    const struct given_files *given; /* or NULL */
    struct completion done;

    /*
     * -EAGAIN if descriptors or processes are short, and -EMSGSIZE if fewer offsets must be asked
     * about at once. Any other failure pauses the module.
     */
    int result;
    bool is_provisional; /* a debug file, should one appear, could improve the reply */
    bool is_damaged;     /* see INSPECT_DAMAGED */
    struct buffer reply;
    char missing_id[INSPECT_MAX_BUILD_ID + 1]; /* of a debug file that was looked for in vain */
    struct inspection *next;                   /* in the queue */
};

int inspector_new(const char *thread_name, int64_t timeout_ns, struct inspector **inspector,
                  struct error *error);
/* Answers what is queued first. */
void inspector_free(struct inspector *inspector);
/* Any thread may ask. The inspection must be left alone until `done` is called. */
void inspector_ask(struct inspector *inspector, struct inspection *inspection);
void inspector_ask_and_wait(struct inspector *inspector, struct inspection *inspection);
/* Starts its first process now, so that the first answer need not wait for that. */
void inspector_warm_up(struct inspector *inspector);
/* Of one of its INSPECTOR_MAX_PROCESSES, or 0 while that does not run. */
pid_t inspector_process(const struct inspector *inspector, size_t index);
/* Lets go of a module's file. */
void inspector_forget(struct inspector *inspector, uint64_t serial);

void inspection_release(struct inspection *inspection);
