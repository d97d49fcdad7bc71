#include "store/sum_writer.h"

#include "store/bulk.h"

enum { NODES_PER_TASK = 16 }; /* in what it costs to load a dictionary */

struct writing {
    struct writer *writer;
    struct profile *profile;
    struct db_value dictionary_id;
    /* The dictionary's ids, by the profile's indexes; 0 for what it lacks. */
    uint32_t *tasks, *frames, *nodes;
    uint32_t last_task, last_frame, last_node;
};

static void writing_release(struct writing *writing)
{
    free(writing->tasks);
    free(writing->frames);
    free(writing->nodes);
}

/* The latest step of the one to go on with, or one that is all zero. */
static struct sum_step find_dictionary(struct writer *writer, int64_t recording_id, int level,
                                       int64_t most_nodes, int64_t oldest_ns)
{
    int64_t id =
        writer_get(writer,
                   "SELECT dictionary_id FROM (SELECT dictionary_id FROM sum_step WHERE level = ?"
                   " AND recording_id = ? ORDER BY until_ns DESC LIMIT 1) latest"
                   " WHERE (SELECT min(since_ns) FROM sum_step WHERE dictionary_id = "
                   "latest.dictionary_id) >= ?",
                   DB_VALUES(db_integer(level), db_integer(recording_id), db_integer(oldest_ns)));
    int64_t nodes = writer_get(writer, "SELECT max(id) FROM sum_node WHERE dictionary_id = ?",
                               DB_VALUES(db_integer(id)));
    int64_t tasks = writer_get(writer, "SELECT max(id) FROM sum_task WHERE dictionary_id = ?",
                               DB_VALUES(db_integer(id)));
    return id && MAX(nodes, tasks * NODES_PER_TASK) < most_nodes
               ? (struct sum_step){.dictionary_id = id, .nodes = nodes}
               : (struct sum_step){0};
}

static void match(struct writing *writing, struct sum_dictionary *known)
{
    struct profile *profile = writing->profile;
    writing->tasks = mem_zeroed(profile->selection.tasks.len, sizeof(*writing->tasks));
    writing->frames = mem_zeroed(profile->locations.len, sizeof(*writing->frames));
    writing->nodes = mem_zeroed(profile->nodes.len, sizeof(*writing->nodes));
    vec_each(task, &known->tasks)
        writing->tasks[profile_task(profile, *task)] = ++writing->last_task;
    vec_each(location, &known->locations)
        writing->frames[*location] = ++writing->last_frame;
    vec_each(node, &known->nodes) {
        uint32_t parent = node->parent ? known->nodes.at[node->parent - 1].node : 0;
        writing->last_node++;
        if (parent || !node->parent)
            node->node = profile_find_child(profile, parent, known->locations.at[node->frame - 1]);
        if (node->node)
            writing->nodes[node->node] = writing->last_node;
    }
}

static struct db_value text_of(const struct writing *writing, uint32_t number)
{
    return db_text(profile_text_or_null(writing->profile, number));
}

static uint32_t write_task(struct writing *writing, uint32_t index)
{
    if (writing->tasks[index])
        return writing->tasks[index];
    const struct selection *selection = &writing->profile->selection;
    const struct selected_task *task = &selection->tasks.at[index];
    const struct selected_process *process = &selection->processes.at[task->process];
    writing->tasks[index] = ++writing->last_task;
    writer_run(writing->writer, "INSERT INTO sum_task VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
               DB_VALUES(writing->dictionary_id, db_integer(writing->last_task),
                         text_of(writing, task->comm), text_of(writing, process->comm),
                         text_of(writing, process->exe), text_of(writing, process->script),
                         text_of(writing, task->cgroup),
                         text_of(writing, task->identity.of[IDENTITY_CONTAINER]),
                         text_of(writing, task->identity.of[IDENTITY_SERVICE])));
    return writing->last_task;
}

static uint32_t write_frame(struct writing *writing, struct bulk *bulk, uint32_t index)
{
    if (writing->frames[index])
        return writing->frames[index];
    const struct profile *profile = writing->profile;
    const struct location *location = &profile->locations.at[index];
    writing->frames[index] = ++writing->last_frame;
    bulk_add(bulk,
             DB_VALUES(writing->dictionary_id, db_integer(writing->last_frame),
                       db_text(profile_text(profile, location->function)),
                       db_text(profile_text(profile, location->module)),
                       db_text(language_name(location->language)), db_integer(location->in_kernel),
                       db_integer(location->is_inlined), db_integer(location->is_runtime)));
    return writing->last_frame;
}

static void write_nodes(struct writing *writing, const sum_row_list *rows)
{
    const struct node *nodes = writing->profile->nodes.at;
    AUTO_BULK of_frames = {writing->writer, "sum_frame"}, of_nodes = {writing->writer, "sum_node"};
    VEC(uint32_t) path = {0};
    vec_each(row, rows) {
        for (uint32_t node = row->node; node && !writing->nodes[node]; node = nodes[node].parent)
            vec_add(&path, node);
        while (path.len) {
            uint32_t node = path.at[--path.len];
            writing->nodes[node] = ++writing->last_node;
            bulk_add(&of_nodes,
                     DB_VALUES(writing->dictionary_id, db_integer(writing->last_node),
                               db_integer(writing->nodes[nodes[node].parent]),
                               db_integer(write_frame(writing, &of_frames, nodes[node].location))));
        }
    }
    vec_free(&path);
}

static void add_totals(sum_row_list *rows)
{
    AUTO_MAP totals = {0};
    for (size_t i = 0, count = rows->len; i < count; i++) {
        struct sum_row row = rows->at[i];
        uint64_t key = (uint64_t)row.task << 8 | row.cut;
        size_t number = map_get(&totals, row.channel_id, key);
        if (!number) {
            vec_add(rows, {row.channel_id, row.period, .task = row.task, .cut = row.cut});
            map_put(&totals, row.channel_id, key, number = rows->len);
        }
        rows->at[number - 1].samples += row.samples;
        rows->at[number - 1].weight += row.weight;
    }
}

static int compare_rows(const void *a, const void *b)
{
    const struct sum_row *first = a, *second = b;
    int order =
        COMPARE(first->channel_id, second->channel_id) ?: COMPARE(first->node, second->node);
    return order ?: COMPARE(first->task, second->task) ?: COMPARE(first->cut, second->cut);
}

static void write_rows(struct writing *writing, int64_t step_id, sum_row_list *rows)
{
    vec_each(row, rows) {
        row->node = writing->nodes[row->node];
        row->task = write_task(writing, row->task);
    }
    add_totals(rows);
    /* In key order, pages fill up instead of splitting in half. */
    vec_sort(rows, compare_rows);
    AUTO_BULK bulk = {writing->writer, "sum_row"};
    vec_each(row, rows)
        bulk_add(&bulk,
                 DB_VALUES(db_integer(step_id), db_integer(row->channel_id), db_integer(row->node),
                           db_integer(row->task), db_integer(row->cut),
                           db_integer((int64_t)row->samples),
                           db_optional((int64_t)row->weight,
                                       row->period ? (int64_t)(row->samples * row->period) : -1)));
}

void sum_writer_add(struct writer *writer, struct profile *profile, struct sum_step step,
                    sum_row_list *rows, int64_t most_nodes, int64_t oldest_ns)
{
    int64_t recording_id = profile->selection.recording.message.id;
    struct sum_step latest =
        find_dictionary(writer, recording_id, step.level, most_nodes, oldest_ns);
    CLEANUP(sum_dictionary_release) struct sum_dictionary known = {0};
    if (writer->error.code ||
        (latest.dictionary_id && sum_dictionary_load(&known, profile, &latest) < 0))
        return;
    /* A dictionary can outlast the step that it is named after. */
    step.id = 1 + writer_get(writer,
                             "SELECT max(coalesce((SELECT max(id) FROM sum_step), 0),"
                             " coalesce((SELECT max(dictionary_id) FROM sum_task), 0))",
                             DB_NO_VALUES);
    CLEANUP(writing_release)
    struct writing writing = {writer, profile, db_integer(latest.dictionary_id ?: step.id)};
    match(&writing, &known);
    write_nodes(&writing, rows);
    step.rows = (int64_t)rows->len;
    vec_each(row, rows)
        step.samples += (int64_t)row->samples;
    write_rows(&writing, step.id, rows);
    writer_run(writer, "INSERT INTO sum_step VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
               DB_VALUES(db_integer(step.id), db_integer(recording_id), db_integer(step.level),
                         db_integer(step.since_ns), db_integer(step.until_ns),
                         db_integer(step.is_burst), writing.dictionary_id,
                         db_integer(writing.last_node), db_integer(step.rows),
                         db_integer(step.samples)));
}
