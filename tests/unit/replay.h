/*
 * A recording without a kernel: a pipeline, a directory that stands in for /proc, and a source that
 * replays samples. It has one process, APP, whose program has two functions.
 */
#pragma once

#include "unit/support.h"

#include "source/sources.h"

enum { APP = 100, WORKER = 101, CODE = 0x10000, STACK = 0x70000 };
/* Offsets in the program, each in a block of rules of its own. `main` is the outermost. */
enum { IN_LEAF = 0x010, IN_MAIN = 0x110 };
#define REPLAY_START (1000 * SECOND)

struct replay {
    char *proc;
    struct row_ids ids;
    struct module *program;
    struct collector_shared shared;
    struct tracker tracker;
    struct pipeline pipeline;
    source_list sources;
};

/* For cmocka. The state is a `struct replay`, whose rule cache is empty. */
int replay_set_up(void **state);
int replay_tear_down(void **state);
#define REPLAY_TEST(name) cmocka_unit_test_setup_teardown(name, replay_set_up, replay_tear_down)

struct replay_source {
    struct source source;
    VEC(struct sample) waiting;
    size_t marked;
    /* Where samples go, if not straight into the pipeline. */
    void (*take)(void *context, const struct sample *sample);
    void *context;
};

struct replay_source *replay_add_source(struct replay *replay);
/* Queues a sample of APP in `leaf`, called by `main`. The caller may change it. */
struct sample *replay_sample(struct replay_source *source, uint32_t tid, int64_t time);
void replay_add_rules(struct replay *replay);
void replay_task_event(struct replay *replay, struct task_event event);
/* One pass, as the collector makes it. */
void replay_pass(struct replay *replay, int64_t until);
/* Makes /proc show the thread in this state, such as 'S' or 'R'. */
void replay_show_state(const struct replay *replay, uint32_t tid, char state);
