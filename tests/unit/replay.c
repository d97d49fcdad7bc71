#include "unit/replay.h"

#include <fcntl.h>

static void forget_module(void *context, uint64_t serial)
{
    (void)context, (void)serial;
}

int replay_set_up(void **state)
{
    struct replay *replay = *state = NEW(struct replay);
    replay->proc = scratch_new();
    int proc = open(replay->proc, O_PATH | O_CLOEXEC);
    struct table *table = &replay->tracker.table;
    *table = (struct table){&replay->ids.process, &replay->ids.thread};
    replay->tracker.context =
        (struct track_context){table, proc, catalog_new(proc, forget_module, NULL)};
    replay->pipeline =
        (struct pipeline){&replay->shared, &replay->tracker, .kernel_is_hidden = true};
    pipeline_open(&replay->pipeline, &replay->ids.task);
    replay->pipeline.began = REPLAY_START;

    /* Any descriptor will do, since only an inspector would read it. */
    replay->program = module_new(MODULE_FILE, "/bin/app", open("/", O_PATH | O_CLOEXEC));
    struct image *image = table_exec(table, APP, "app", 1);
    table_add_thread(table, image, WORKER, "worker", 1);
    table_map(table, image,
              (struct mapping){CODE, 2 * CODE, .since = 1, .module = replay->program});
    return 0;
}

int replay_tear_down(void **state)
{
    AUTO_FREE struct replay *replay = *state;
    sources_call(&replay->sources, free);
    vec_free(&replay->sources);
    assert_int_equal(replay->shared.parked_bytes, 0);
    pipeline_release(&replay->pipeline);
    tracker_free(&replay->tracker);
    rule_fetcher_clear(&replay->shared.rules);
    catalog_free(replay->tracker.context.catalog);
    close(replay->tracker.context.proc);
    assert_int_equal(replay->program->references, 1);
    module_unref(replay->program);
    scratch_remove(replay->proc);
    return 0;
}

static void mark(struct source *source)
{
    struct replay_source *replayed = (struct replay_source *)source;
    replayed->marked = replayed->waiting.len;
}

/* Like a ring, it reuses a sample's memory as soon as it has handed that over. */
static void hand_over(struct replay_source *replayed, struct sample sample)
{
    static uint64_t stack[2], kernel_chain[1];
    stack[1] =
        CODE + IN_MAIN + 1; /* a frame record: the caller's frame pointer, then its address */
    kernel_chain[0] = UINT64_C(0xffffffff81000000);
    sample.user.stack = (struct stack_copy){(const uint8_t *)stack, STACK, sizeof(stack)};
    sample.kernel_chain = cursor_over(kernel_chain, sample.in_kernel ? sizeof(kernel_chain) : 0);
    if (replayed->take)
        replayed->take(replayed->context, &sample);
    else
        pipeline_take(replayed->source.pipeline, &sample);
    stack[1] = kernel_chain[0] = 0;
}

static void drain(struct source *source, int64_t until, bool is_last)
{
    (void)until, (void)is_last;
    struct replay_source *replayed = (struct replay_source *)source;
    size_t kept = 0;
    for (size_t i = 0; i < replayed->waiting.len; i++) {
        if (i < replayed->marked)
            hand_over(replayed, replayed->waiting.at[i]);
        else
            replayed->waiting.at[kept++] = replayed->waiting.at[i];
    }
    replayed->waiting.len = kept;
}

static void free_source(struct source *source)
{
    vec_free(&((struct replay_source *)source)->waiting);
    free(source);
}

struct replay_source *replay_add_source(struct replay *replay)
{
    static const struct source_ops ops = {.mark = mark, .drain = drain, .free = free_source};
    struct replay_source *source =
        source_new(sizeof(*source), (struct source){.pipeline = &replay->pipeline}, &ops);
    vec_add(&replay->sources, &source->source);
    return source;
}

struct sample *replay_sample(struct replay_source *source, uint32_t tid, int64_t time)
{
    struct sample sample = {
        APP, tid, time, .weight = MILLISECOND, .ip = CODE + IN_LEAF, .user_abi = USER_64};
    sample.user.registers[ARCH_PC] = sample.ip;
    sample.user.registers[ARCH_SP] = sample.user.registers[ARCH_FP] = STACK;
    vec_add(&source->waiting, sample);
    return vec_last(&source->waiting);
}

static void add_rule(struct replay *replay, uint64_t offset, enum rule_kind kind)
{
    AUTO_BUFFER reply = {0};
    buffer_add_value(&reply, uint16_t, 1);
    buffer_add_value(&reply, uint8_t, 0);
    buffer_add_value(&reply, uint16_t, sizeof(struct rule));
    buffer_add(&reply, &(struct rule){.kind = kind}, sizeof(struct rule));
    struct cursor in = cursor_over(reply.at, reply.len);
    rule_cache_add(&replay->shared.rules.cache, replay->program->serial, rule_block_of(offset),
                   &in);
    assert_false(in.failed);
}

void replay_add_rules(struct replay *replay)
{
    add_rule(replay, IN_LEAF, RULE_FRAME_POINTER);
    add_rule(replay, IN_MAIN, RULE_OUTERMOST);
}

void replay_task_event(struct replay *replay, struct task_event event)
{
    event.reporter = BY_PERF;
    tracker_queue(&replay->tracker, event);
}

void replay_pass(struct replay *replay, int64_t until)
{
    sources_call(&replay->sources, mark);
    tracker_advance(&replay->tracker, until);
    sources_call(&replay->sources, drain, until, false);
}

void replay_show_state(const struct replay *replay, uint32_t tid, char state)
{
    AUTO_FREE char *path = mem_printf("%u/task/%u/stat", tid, tid),
                   *text = mem_printf("%u (app) %c 1 0 0 0 0 0 0 0 0 0 0 0 0 0 20 0 1 0 1 0\n", tid,
                                      state);
    scratch_write(replay->proc, path, text);
}
