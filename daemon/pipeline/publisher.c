#include "pipeline/publisher.h"

#include "base/clock.h"
#include "base/text.h"

/* Rows expire by their end, unless something refers to them well after it. Times are Unix times. */
struct use {
    int64_t latest_ns, published_ns;
};

struct task {
    int64_t id; /* or 0 */
    char *cgroup;
};

struct named_tasks {
    struct thread_name name;
    /* The last used, and the one before: around a move, samples from two CPUs alternate. */
    struct task tasks[2];
};

struct used_thread {
    struct use use, *image_use;
    VEC(struct named_tasks) names;
};

static struct used_thread *find_used(const struct publisher *publisher, const struct thread *thread)
{
    return map_get_pointer(&publisher->threads, thread->id, 0);
}

static struct used_thread *add_used(struct publisher *publisher, const struct thread *thread)
{
    struct used_thread *used = NEW(struct used_thread);
    if (!(used->image_use = map_get_pointer(&publisher->images, thread->image->id, 0)))
        map_put_pointer(&publisher->images, thread->image->id, 0,
                        used->image_use = NEW(struct use));
    map_put_pointer(&publisher->threads, thread->id, 0, used);
    return used;
}

/* Returns whether the row must be published again, to say so. */
static bool note_use(struct use *use, int64_t time_ns, int64_t ended_ns)
{
    use->latest_ns = MAX(use->latest_ns, time_ns);
    return ended_ns && use->latest_ns > MAX(ended_ns, use->published_ns) + SECOND;
}

/* For the row's used_ns. `use` may be NULL. */
static int64_t publish_use(struct use *use, int64_t ended_ns)
{
    if (!use)
        return 0;
    return use->published_ns = ended_ns && use->latest_ns > ended_ns + SECOND ? use->latest_ns : 0;
}

static void add_task_row(const struct thread *thread, const struct named_tasks *named,
                         const struct task *task, int64_t used_ns, struct batch *batch)
{
    struct task_row row = {task->id,          thread->image->id,
                           thread->id,        thread->image->pid,
                           thread->tid,       .cgroup = mem_strdup(task->cgroup),
                           .used_ns = used_ns};
    memcpy(row.comm, named->name.comm, COMM_SIZE);
    vec_add(&batch->tasks, row);
}

/* The thread lives on, so the task's row needs a time of its own to expire by. */
static void retire_task(const struct thread *thread, const struct used_thread *used,
                        const struct named_tasks *named, struct task *task, struct batch *batch)
{
    if (task->id)
        add_task_row(thread, named, task, used->use.latest_ns, batch);
    free(task->cgroup);
    *task = (struct task){0};
}

/* Those whose names the table has dropped, since no sample can meet them any more. */
static void retire_old_names(const struct thread *thread, struct used_thread *used,
                             struct batch *batch)
{
    size_t kept = 0;
    vec_each(named, &used->names) {
        if (named->name.number >= thread->names.at[0].number) {
            used->names.at[kept++] = *named;
            continue;
        }
        for (size_t i = 0; i < LENGTH(named->tasks); i++)
            retire_task(thread, used, named, &named->tasks[i], batch);
    }
    used->names.len = kept;
}

static void forget_tasks(struct used_thread *used)
{
    vec_each(named, &used->names)
        for (size_t i = 0; i < LENGTH(named->tasks); i++)
            free(named->tasks[i].cgroup);
    vec_free(&used->names);
}

static struct named_tasks *tasks_under(struct used_thread *used, const struct thread_name *name)
{
    for (size_t i = used->names.len; i--;)
        if (used->names.at[i].name.number == name->number)
            return &used->names.at[i];
    vec_add(&used->names, {*name});
    return vec_last(&used->names);
}

int64_t publisher_task(struct publisher *publisher, struct thread *thread, int64_t time,
                       const char *cgroup, struct batch *batch)
{
    struct table *table = publisher->table;
    struct used_thread *used = find_used(publisher, thread) ?: add_used(publisher, thread);
    struct named_tasks *named = tasks_under(used, thread_name_at(thread, time));
    struct task *task = named->tasks;
    if (task->id && !text_equal(task->cgroup, cgroup)) {
        if (!text_equal(task[1].cgroup, cgroup))
            retire_task(thread, used, named, &task[1], batch);
        struct task other = task[1];
        task[1] = *task;
        *task = other;
    }
    if (!task->id) {
        *task = (struct task){++*publisher->last_task_id, mem_strdup(cgroup)};
        add_task_row(thread, named, task, 0, batch);
        /* Whatever the task refers to needs a row as well. */
        thread->image->has_tasks = true;
        if (!thread->image->is_published) {
            table_touch(table, thread->image);
            table_touch_thread(table, thread);
        }
    }
    int64_t time_ns = (time == INT64_MAX ? clock_monotonic() : time) + table->wall_offset;
    if (note_use(&used->use, time_ns, thread->ended_ns))
        table_touch_thread(table, thread);
    if (note_use(used->image_use, time_ns, thread->image->ended_ns))
        table_touch(table, thread->image);
    return task->id;
}

static void publish_mapping(const struct table *table, const struct image *image,
                            struct mapping *mapping, struct batch *batch)
{
    if (mapping->is_published)
        return;
    mapping->is_published = true;
    batch_hold(batch, mapping->module);
    vec_add(&batch->mappings,
            {.process_id = image->id,
             .mapped_ns = MAX(mapping->since, image->started) + table->wall_offset,
             .start = mapping->start,
             .size = mapping->end - mapping->start,
             .offset = mapping_file_offset(mapping),
             .module = mapping->module});
}

static void publish_mappings(const struct table *table, struct image *image, struct batch *batch)
{
    struct snapshot *inherited = image->space.inherited;
    if (inherited && inherited->len && !image->inheritance_is_published)
        vec_add(&batch->inheritances, {image->id, snapshot_ref(inherited)});
    image->inheritance_is_published = true;
    vec_each(mapping, &image->space.replaced)
        publish_mapping(table, image, mapping, batch);
    vec_each(mapping, &image->space.live)
        publish_mapping(table, image, mapping, batch);
}

static void publish_image(const struct publisher *publisher, struct image *image,
                          struct batch *batch)
{
    static const char *const origins[] = {[ORIGIN_FORK] = "fork",
                                          [ORIGIN_EXEC] = "exec",
                                          [ORIGIN_SCAN] = "scan",
                                          [ORIGIN_SAMPLE] = "sample"};
    struct table *table = publisher->table;
    image->changed = false;
    if (!table_is_relevant(table, image))
        return;
    for (struct thread *thread = image->threads; thread && !image->is_published;
         thread = thread->next)
        table_touch_thread(table, thread);
    image->is_published = true;
    struct process_row row = {
        .id = image->id,
        .parent_id = image->parent_id,
        .previous_id = image->previous_id,
        .pid = image->pid,
        .origin = origins[image->origin],
        .exe = image->exe,
        .args = image->args,
        .script = image->script,
        .cgroup = image->cgroup,
        .uid = image->uid,
        .exit_code = !image->ended || image->replaced_by_exec ? UNKNOWN : image->exit_code,
        .started_ns = image->started_ns,
        .ended_ns = image->ended_ns,
        .used_ns = publish_use(map_get_pointer(&publisher->images, image->id, 0), image->ended_ns)};
    memcpy(row.comm, image->comm, COMM_SIZE);
    batch_add_process(batch, &row);
    if (image->publishes_mappings)
        publish_mappings(table, image, batch);
}

static void publish_thread(const struct publisher *publisher, struct thread *thread,
                           struct batch *batch)
{
    struct used_thread *used = find_used(publisher, thread);
    thread->changed = false;
    if (used)
        retire_old_names(thread, used, batch);
    if (!thread->image->is_published)
        return;
    struct thread_row row = {.id = thread->id,
                             .process_id = thread->image->id,
                             .tid = thread->tid,
                             .started_ns = thread->started_ns,
                             .ended_ns = thread->ended_ns,
                             .used_ns = publish_use(used ? &used->use : NULL, thread->ended_ns)};
    memcpy(row.comm, thread->comm, COMM_SIZE);
    vec_add(&batch->threads, row);
}

static void forget_thread(void *context, const struct thread *thread)
{
    struct publisher *publisher = context;
    AUTO_FREE struct used_thread *used = find_used(publisher, thread);
    if (used) {
        forget_tasks(used);
        map_remove(&publisher->threads, thread->id, 0);
    }
    if (thread->image->thread_count == 1) {
        free(map_get_pointer(&publisher->images, thread->image->id, 0));
        map_remove(&publisher->images, thread->image->id, 0);
    }
}

void publisher_publish(struct publisher *publisher, int64_t horizon, struct batch *batch)
{
    struct table *table = publisher->table;
    vec_each(image, &table->changed_images)
        publish_image(publisher, *image, batch);
    vec_each(thread, &table->changed_threads)
        publish_thread(publisher, *thread, batch);
    table->changed_images.len = table->changed_threads.len = 0;
    batch->renews_all |= publisher->renews_all;
    publisher->renews_all = false;
    table_forget(table, horizon, forget_thread, publisher);
}

void publisher_renew_all(struct publisher *publisher)
{
    struct table *table = publisher->table;
    publisher->renews_all = true;
    map_each(slot, &publisher->threads)
        forget_tasks(slot->pointer);
    map_each(slot, &table->threads) {
        for (struct thread *thread = slot->pointer; thread; thread = thread->older) {
            table_touch_thread(table, thread);
            table_touch(table, thread->image);
        }
    }
    vec_each(image, &table->changed_images) {
        (*image)->inheritance_is_published = false;
        vec_each(mapping, &(*image)->space.live)
            mapping->is_published = mapping->is_inherited;
    }
}

void publisher_release(struct publisher *publisher)
{
    map_each(slot, &publisher->threads) {
        forget_tasks(slot->pointer);
        free(slot->pointer);
    }
    map_each(slot, &publisher->images)
        free(slot->pointer);
    map_free(&publisher->threads);
    map_free(&publisher->images);
}
