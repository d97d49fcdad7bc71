/* Connector messages, mixed with perf's events and with samples, into a tracker that has no /proc.
 */
#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/netlink.h>

#include "fuzz/support.h"
#include "pipeline/publisher.h"
#include "track/connector.h"
#include "track/tracker.h"

/* So few that they meet. */
enum { IDS = 6 };

struct world {
    struct tracker tracker;
    struct publisher publisher;
    struct row_ids ids;
    int64_t now;
    struct map processes; /* the ids of the rows that were published */
};

static void forget_module(void *context, uint64_t serial)
{
    (void)context, (void)serial;
}

static void hear_connector(struct world *world, struct cursor *in)
{
    static const uint32_t kinds[] = {PROC_EVENT_FORK, PROC_EVENT_EXEC, PROC_EVENT_EXIT,
                                     PROC_EVENT_UID, PROC_EVENT_COMM};
    struct proc_event raw = {.what = kinds[choose(in, LENGTH(kinds))], .timestamp_ns = world->now};
    uint32_t words[4];
    for (size_t i = 0; i < LENGTH(words); i++)
        words[i] = choose_number(in, IDS);
    memcpy(&raw.event_data, words, sizeof(words));

    AUTO_BUFFER message = {0};
    buffer_add(&message, &(struct nlmsghdr){0}, NLMSG_HDRLEN);
    buffer_add(&message, &(struct cn_msg){.id = {CN_IDX_PROC, CN_VAL_PROC}}, sizeof(struct cn_msg));
    buffer_add(&message, &raw, sizeof(raw));
    bool damaged = damage(in, &message);
    AUTO_FREE void *bytes = exact_copy(&message);
    struct task_event event;
    bool parsed = connector_parse(cursor_over(bytes, message.len), &event);
    require(damaged || parsed == (raw.what != PROC_EVENT_COMM));
    if (!parsed)
        return;
    require(event.reporter == BY_CONNECTOR && event.time >= 0 && !event.map.path);
    tracker_queue(&world->tracker, event);
}

static void hear_perf(struct world *world, struct cursor *in)
{
    static const unsigned types[] = {TASK_FORK, TASK_EXEC, TASK_RENAME, TASK_MAP, TASK_EXIT};
    static const char *const paths[] = {"//anon", "[vdso]", "/nonexistent/a (deleted)", ""};
    struct task_event event = {.reporter = BY_PERF, .time = world->now};
    event.type = types[choose(in, LENGTH(types))];
    event.pid = choose(in, IDS);
    event.tid = choose(in, IDS);
    event.parent_pid = choose(in, IDS);
    event.parent_tid = choose(in, IDS);
    event.comm[0] = (char)choose(in, 3);
    if (event.type == TASK_MAP) {
        event.map.start = choose(in, 16);
        event.map.end = event.map.start + 1 + choose(in, 16);
        event.map.path = mem_strdup(paths[choose(in, LENGTH(paths))]);
    }
    tracker_queue(&world->tracker, event);
}

static void take_sample(struct world *world, struct cursor *in, struct batch *batch)
{
    uint32_t pid = choose_number(in, IDS), tid = choose_number(in, IDS);
    int64_t time = world->now - choose(in, 4);
    struct thread *thread = tracker_find(&world->tracker, pid, tid, time);
    require(thread->tid == tid && (thread->image->pid == pid || tid > INT32_MAX));
    require(publisher_task(&world->publisher, thread, time, NULL, batch) > 0);
    uint64_t address = choose(in, 32);
    const struct mapping *mapping = space_find(&thread->image->space, address, time);
    require(!mapping || (mapping->start <= address && address < mapping->end));
}

static void check_table(const struct table *table)
{
    map_each(slot, &table->images) {
        const struct image *image = slot->pointer;
        require(image->pid == slot->a && !image->ended == (image->threads != NULL));
        for (const struct thread *thread = image->threads; thread; thread = thread->next)
            require(thread->image == image && !thread->ended &&
                    table_thread(table, thread->tid) == thread);
        uint64_t end = 0;
        vec_each(mapping, &image->space.live) {
            require(end <= mapping->start && mapping->start < mapping->end);
            end = mapping->end;
        }
    }
}

/* No row may refer to a process that has none. */
static void publish(struct world *world, int64_t horizon, struct batch *batch)
{
    publisher_publish(&world->publisher, horizon, batch);
    vec_each(row, &batch->processes)
        map_put(&world->processes, row->id, 0, 1);
    vec_each(row, &batch->processes) {
        require(!row->parent_id || map_get(&world->processes, row->parent_id, 0));
        require(!row->previous_id || map_get(&world->processes, row->previous_id, 0));
    }
    vec_each(row, &batch->threads) {
        require(map_get(&world->processes, row->process_id, 0));
        require(!row->ended_ns || row->started_ns <= row->ended_ns);
    }
    vec_each(row, &batch->tasks)
        require(map_get(&world->processes, row->process_id, 0));
    vec_each(row, &batch->mappings)
        require(map_get(&world->processes, row->process_id, 0));
}

static void do_pass(struct world *world, struct cursor *in)
{
    struct tracker *tracker = &world->tracker;
    for (unsigned count = choose(in, 8); count; count--) {
        world->now += choose_rarely(in) ? 2000000000 : choose(in, 4);
        (choose(in, 2) ? hear_perf : hear_connector)(world, in);
    }
    if (choose_rarely(in))
        tracker_note_gap(tracker, choose(in, 2) ? BY_PERF : BY_CONNECTOR, world->now);
    tracker_advance(tracker, world->now - choose(in, 4));
    tracker_scan(tracker, INT64_MAX);
    if (choose_rarely(in))
        publisher_renew_all(&world->publisher);

    struct batch *batch = NEW(struct batch);
    for (unsigned count = choose(in, 3); count; count--)
        take_sample(world, in, batch);
    publish(world, world->now - choose(in, 8), batch);
    batch_free(batch);
    check_table(&tracker->table);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = cursor_over(data, size);
    struct world world = {.now = 1000};
    struct table *table = &world.tracker.table;
    *table = (struct table){&world.ids.process, &world.ids.thread};
    world.tracker.context = (struct track_context){table, -1, catalog_new(-1, forget_module, NULL)};
    world.publisher = (struct publisher){table, &world.ids.task};
    table->whole_machine = choose(&in, 2);
    table->cgroup = table->whole_machine && choose(&in, 2) ? "/unit" : NULL;
    world.tracker.follows_forks = choose(&in, 2);
    while (in.left)
        do_pass(&world, &in);
    publisher_release(&world.publisher);
    tracker_free(&world.tracker);
    catalog_free(world.tracker.context.catalog);
    map_free(&world.processes);
    return 0;
}
