#include "track/table.h"

#include "base/clock.h"
#include "base/text.h"
#include "track/procfs.h"

enum { MAX_NAMES = 1024 };

bool table_covers_cgroup(const struct table *table, const char *cgroup)
{
    if (!table->cgroup || strcmp(table->cgroup, "/") == 0)
        return true;
    return cgroup && text_starts(cgroup, table->cgroup) &&
           strchr("/", cgroup[strlen(table->cgroup)]);
}

bool table_lists(const struct table *table, const struct image *image)
{
    return image->sampled || image->is_listed || table_covers_cgroup(table, image->row.cgroup);
}

bool table_may_see(const struct table *table, uint32_t tid)
{
    return !table->viewer || procfs_check_owner(table->proc, tid, *table->viewer) == 0;
}

void table_touch(struct table *table, struct image *image)
{
    if (!image->changed)
        vec_add(&table->changed_images, image);
    image->changed = true;
}

static void touch_thread(struct table *table, struct thread *thread)
{
    if (!thread->changed)
        vec_add(&table->changed_threads, thread);
    thread->changed = true;
}

void table_want_details(struct table *table, struct image *image)
{
    if (!image->wants_details)
        vec_add(&table->wanting_details, image);
    image->wants_details = true;
}

/* Rows expire by their end, unless they are in use well after it, or the clock was set back. */
static void note_late_use(struct table *table, struct thread *thread)
{
    struct image *image = thread->image;
    if (thread->ended &&
        thread->last_use_ns > MAX(thread->row.ended_ns, thread->row.used_ns) + SECOND) {
        thread->row.used_ns = thread->last_use_ns;
        touch_thread(table, thread);
    }
    if (image->ended &&
        image->last_use_ns > MAX(image->row.ended_ns, image->row.used_ns) + SECOND) {
        image->row.used_ns = image->last_use_ns;
        table_touch(table, image);
    }
}

void table_end_thread(struct table *table, struct thread *thread, int64_t time)
{
    if (thread->ended)
        return;
    struct image *image = thread->image;
    thread->ended = MAX(MAX(time, thread->started), 1);
    thread->last_seen = MAX(thread->last_seen, thread->ended);
    thread->row.ended_ns = thread->ended + table->wall_offset;
    *(thread->previous ? &thread->previous->next : &image->threads) = thread->next;
    if (thread->next)
        thread->next->previous = thread->previous;
    touch_thread(table, thread);
    vec_add(&table->ended_threads, thread);
    if (!image->threads) {
        if (image->anonymous)
            image->anonymous->is_abandoned = true;
        image->ended = thread->ended;
        image->row.ended_ns = thread->row.ended_ns;
        table_touch(table, image);
    }
    note_late_use(table, thread);
}

void table_end_image(struct table *table, struct image *image, int64_t time)
{
    while (image->threads)
        table_end_thread(table, image->threads, time);
}

struct image *table_add_image(struct table *table, uint32_t pid, const char *origin, int64_t time)
{
    struct image *before = table_image(table, pid), *image = NEW(struct image);
    if (before)
        table_end_image(table, before, time);
    image->row = (struct process_row){.id = ++table->ids->process,
                                      .pid = pid,
                                      .origin = origin,
                                      .uid = UNKNOWN,
                                      .exit_code = UNKNOWN,
                                      .started_ns = time + table->wall_offset};
    image->born = image->started = time;
    image->generation = table->generation;
    image->lists_mappings = !table->whole_machine;
    map_put_pointer(&table->images, pid, 0, image);
    table_touch(table, image);
    return image;
}

struct thread *table_add_thread(struct table *table, struct image *image, uint32_t tid,
                                const char *comm, int64_t time)
{
    struct thread *thread = NEW(struct thread);
    thread->row = (struct thread_row){.id = ++table->ids->thread,
                                      .process_id = image->row.id,
                                      .tid = tid,
                                      .started_ns = time + table->wall_offset};
    thread->image = image;
    thread->started = time;
    thread->next = image->threads;
    if (thread->next)
        thread->next->previous = thread;
    image->threads = thread;
    image->thread_count++;
    if (image->ended) { /* it had threads that we did not know of */
        image->ended = image->row.ended_ns = image->row.used_ns = 0;
        table_touch(table, image);
    }

    thread->older = table_thread(table, tid);
    if (thread->older)
        table_end_thread(table, thread->older, time);
    map_put_pointer(&table->threads, tid, 0, thread);
    table_rename(table, thread, comm, time);
    return thread;
}

static void replace(char **field, const char *text)
{
    char *copy = mem_strdup(text);
    free(*field);
    *field = copy;
}

void table_set_cgroup(struct table *table, struct image *image, const char *cgroup)
{
    /* One that has left the recorded cgroup stays where it was measured. */
    if (text_equal(cgroup, image->row.cgroup) ||
        (image->sampled && !table_covers_cgroup(table, cgroup)))
        return;
    replace(&image->row.cgroup, cgroup);
    table_touch(table, image);
}

static void inherit_attributes(struct image *image, const struct image *from)
{
    image->row.uid = from->row.uid;
    replace(&image->row.cgroup, from->row.cgroup);
    image->of_command = from->of_command;
}

static struct module *generated_code(const struct table *table, struct image *image,
                                     struct mapper mapper)
{
    if (!image->anonymous)
        image->anonymous = catalog_anonymous(table->catalog, image->row.pid, mapper,
                                             image->born + table->wall_offset);
    return module_ref(image->anonymous);
}

void table_inherit(const struct table *table, struct image *child, struct image *parent)
{
    inherit_attributes(child, parent);
    replace(&child->row.exe, parent->row.exe);
    replace(&child->row.args, parent->row.args);
    child->row.parent_id = table_lists(table, parent) ? parent->row.id : 0;
    child->parent_pid = parent->row.pid;
    child->generation = parent->generation;
    /* Most children exec at once; their mappings are worth rows only if they are sampled. */
    child->lists_mappings = child->inheritance_stored = false;
    space_inherit(&child->space, &parent->space, child->started);
    /* From here on each generates code of its own at the same addresses, into a map of its own. */
    if (child->space.inherited->has_generated_code)
        space_own_generated_code(
            &child->space,
            generated_code(table, child,
                           (struct mapper){.tid = child->row.pid, .viewer = table->viewer}));
}

struct image *table_exec(struct table *table, uint32_t pid, const char *comm, int64_t time)
{
    struct image *before = table_image(table, pid);
    struct image *image = table_add_image(table, pid, "exec", time);
    if (before && !before->exit_confirmed) {
        inherit_attributes(image, before);
        image->row.previous_id = table_lists(table, before) ? before->row.id : 0;
        image->row.parent_id = before->row.parent_id;
        image->parent_pid = before->parent_pid;
        image->born = before->born;
        before->replaced_by_exec = true;
        /* /proc runs ahead of events, so what it said after the exec was about the new image. */
        if (before->cgroup_read > time)
            table_set_cgroup(table, before, before->former_cgroup);
    }
    image->of_command |= pid == table->command_pid;
    struct thread *thread = table_add_thread(table, image, pid, comm, time);
    thread->fork_sources = SOURCE_BOTH;
    if (thread->older && before && before->replaced_by_exec)
        thread->older->exit_sources = SOURCE_BOTH;
    table_want_details(table, image);
    return image;
}

void table_redate_exec(struct table *table, struct image *image, int64_t time)
{
    struct thread *thread = table_thread(table, image->row.pid);
    if (!thread || thread->image != image || !thread->older || time <= image->started)
        return;
    struct thread *older = thread->older;
    image->started = thread->started = older->ended = older->image->ended = time;
    older->last_seen = MAX(older->last_seen, time);
    image->row.started_ns = thread->row.started_ns = older->row.ended_ns =
        older->image->row.ended_ns = time + table->wall_offset;
    touch_thread(table, thread);
    touch_thread(table, older);
    table_touch(table, image);
    table_touch(table, older->image);
}

static struct task_row task_row_of(const struct thread *thread, const struct thread_name *name,
                                   const struct thread_task *task, int64_t used_ns)
{
    struct task_row row = {task->id,          thread->row.process_id,
                           thread->row.id,    thread->image->row.pid,
                           thread->row.tid,   .cgroup = mem_strdup(task->cgroup),
                           .used_ns = used_ns};
    memcpy(row.comm, name->comm, COMM_SIZE);
    return row;
}

static void forget_task(struct thread_task *task)
{
    free(task->cgroup);
    *task = (struct thread_task){0};
}

static void forget_tasks(struct thread *thread)
{
    vec_each(name, &thread->names)
        for (size_t i = 0; i < LENGTH(name->tasks); i++)
            forget_task(&name->tasks[i]);
}

/* The thread lives on, so the row needs a time of its own to expire by. */
static void retire_task(struct table *table, const struct thread *thread, struct thread_name *name,
                        size_t index)
{
    struct thread_task *task = &name->tasks[index];
    if (task->id)
        vec_add(&table->retired_tasks, task_row_of(thread, name, task, thread->last_use_ns));
    forget_task(task);
}

void table_rename(struct table *table, struct thread *thread, const char *comm, int64_t time)
{
    struct thread_name name = {.since = time};
    text_copy(name.comm, sizeof(name.comm), comm);
    if (thread->names.len && strcmp(thread->row.comm, name.comm) == 0)
        return;
    size_t stale = thread->names.len >= MAX_NAMES;
    while (stale + 1 < thread->names.len && thread->names.at[stale + 1].since <= table->horizon)
        stale++;
    for (size_t i = 0; i < stale; i++)
        for (size_t task = 0; task < LENGTH(name.tasks); task++)
            retire_task(table, thread, &thread->names.at[i], task);
    if (stale) {
        thread->names.len -= stale;
        memmove(thread->names.at, thread->names.at + stale, thread->names.len * sizeof(name));
    }
    vec_add(&thread->names, name);
    memcpy(thread->row.comm, name.comm, COMM_SIZE);
    touch_thread(table, thread);
    if (thread->row.tid == thread->image->row.pid || !thread->image->row.comm[0]) {
        memcpy(thread->image->row.comm, name.comm, COMM_SIZE);
        table_touch(table, thread->image);
    }
}

struct thread_name *thread_name_at(const struct thread *thread, int64_t time)
{
    struct thread_name *name = vec_last(&thread->names);
    while (name > thread->names.at && name->since > time)
        name--;
    return name;
}

static bool is_anonymous(const struct map_record *record)
{
    static const char *const prefixes[] = {"//anon", "/dev/zero", "/anon_hugepage", "/SYSV"};
    for (size_t i = 0; i < LENGTH(prefixes); i++)
        if (text_starts(record->path, prefixes[i]))
            return true;
    return record->path[0] != '/';
}

static struct module *find_module(struct table *table, struct image *image,
                                  const struct map_record *record, struct mapper mapper)
{
    /* A 32-bit process has a vdso of its own, of which we have no copy. */
    if (strcmp(record->path, "[vdso]") == 0)
        return record->start > UINT32_MAX ? catalog_vdso(table->catalog)
                                          : module_new(MODULE_VDSO, record->path, -1);
    if (!is_anonymous(record))
        return catalog_file(table->catalog, record, mapper);
    return generated_code(table, image, mapper);
}

void table_map(struct table *table, struct image *image, uint32_t tid, struct map_record *record,
               int64_t time, bool is_news)
{
    if (record->start > INT64_MAX) /* the vsyscall page, which is never executed */
        return;
    procfs_trim_path(table->proc, tid, record->path);
    struct mapper mapper = {tid, image->parent_pid, is_news ? time + table->wall_offset : 0,
                            table->viewer, is_news ? time : 0};
    CLEANUP(module_unrefp) struct module *module = find_module(table, image, record, mapper);
    /* exec maps the program before its loader. */
    if (is_news && !image->row.exe && module->kind == MODULE_FILE &&
        !space_mappings(&image->space).len) {
        image->row.exe = mem_strdup(record->path);
        table_touch(table, image);
    }
    struct mapping mapping = {.start = record->start,
                              .end = record->end,
                              .offset =
                                  module->kind == MODULE_ANONYMOUS ? record->start : record->offset,
                              .since = time,
                              .module = module};
    space_prune(&image->space, table->horizon);
    if (space_map(&image->space, mapping) && image->lists_mappings)
        table_touch(table, image);
}

int64_t table_task_in(struct table *table, struct thread *thread, int64_t time, const char *cgroup,
                      struct batch *batch)
{
    struct thread_name *name = thread_name_at(thread, time);
    struct thread_task *task = name->tasks;
    if (task->id && !text_equal(task->cgroup, cgroup)) {
        if (!text_equal(task[1].cgroup, cgroup))
            retire_task(table, thread, name, 1);
        struct thread_task other = task[1];
        task[1] = *task;
        *task = other;
    }
    if (!task->id) {
        *task = (struct thread_task){++table->ids->task, mem_strdup(cgroup)};
        vec_add(&batch->tasks, task_row_of(thread, name, task, 0));
        /* Whatever the task refers to needs a row as well. */
        if (!thread->image->is_listed)
            touch_thread(table, thread);
    }
    int64_t use_ns = (time == INT64_MAX ? clock_monotonic() : time) + table->wall_offset;
    thread->last_use_ns = MAX(thread->last_use_ns, use_ns);
    thread->image->last_use_ns = MAX(thread->image->last_use_ns, use_ns);
    note_late_use(table, thread);
    return task->id;
}

static void publish_mapping(const struct table *table, const struct image *image,
                            struct mapping *mapping, struct batch *batch)
{
    if (mapping->stored)
        return;
    mapping->stored = true;
    batch_hold(batch, mapping->module);
    vec_add(&batch->mappings,
            {.process_id = image->row.id,
             .mapped_ns = MAX(mapping->since, image->started) + table->wall_offset,
             .start = mapping->start,
             .size = mapping->end - mapping->start,
             .offset = mapping_stored_offset(mapping),
             .module = mapping->module});
}

static void publish_image(struct table *table, struct image *image, struct batch *batch)
{
    image->changed = false;
    if (!table_lists(table, image))
        return;
    for (struct thread *thread = image->threads; thread && !image->is_listed; thread = thread->next)
        touch_thread(table, thread);
    image->is_listed = true;
    struct process_row row = image->row;
    if (!image->ended || image->replaced_by_exec)
        row.exit_code = UNKNOWN;
    batch_add_process(batch, &row);
    if (!image->lists_mappings)
        return;
    if (image->space.inherited && image->space.inherited->len && !image->inheritance_stored)
        vec_add(&batch->inheritances, {image->row.id, snapshot_ref(image->space.inherited)});
    image->inheritance_stored = true;
    vec_each(mapping, &image->space.replaced)
        publish_mapping(table, image, mapping, batch);
    vec_each(mapping, &image->space.live)
        publish_mapping(table, image, mapping, batch);
}

static void free_thread(struct table *table, struct thread *thread)
{
    struct image *image = thread->image;
    struct thread *newer = table_thread(table, thread->row.tid);
    if (newer == thread && thread->older)
        map_put_pointer(&table->threads, thread->row.tid, 0, thread->older);
    else if (newer == thread)
        map_remove(&table->threads, thread->row.tid, 0);
    for (; newer; newer = newer->older)
        if (newer->older == thread)
            newer->older = thread->older;
    forget_tasks(thread);
    vec_free(&thread->names);
    free(thread);

    if (--image->thread_count)
        return;
    if (table_image(table, image->row.pid) == image)
        map_remove(&table->images, image->row.pid, 0);
    process_row_release(&image->row);
    free(image->former_cgroup);
    space_free(&image->space);
    module_unref(image->anonymous);
    free(image);
}

void table_publish(struct table *table, int64_t horizon, struct batch *batch)
{
    vec_each(image, &table->changed_images)
        publish_image(table, *image, batch);
    vec_each(thread, &table->changed_threads) {
        if ((*thread)->image->is_listed)
            vec_add(&batch->threads, (*thread)->row);
        (*thread)->changed = false;
    }
    vec_each(row, &table->retired_tasks)
        vec_add(&batch->tasks, *row);
    table->changed_images.len = table->changed_threads.len = table->retired_tasks.len = 0;
    batch->renews_all |= table->renews_all;
    table->renews_all = false;

    size_t kept = 0;
    table->horizon = horizon;
    vec_each(thread, &table->ended_threads) {
        if ((*thread)->last_seen >= horizon || (*thread)->image->wants_details)
            table->ended_threads.at[kept++] = *thread;
        else
            free_thread(table, *thread);
    }
    table->ended_threads.len = kept;
}

void table_republish(struct table *table)
{
    table->renews_all = true;
    map_each(slot, &table->threads) {
        for (struct thread *thread = slot->pointer; thread; thread = thread->older) {
            touch_thread(table, thread);
            table_touch(table, thread->image);
            forget_tasks(thread);
        }
    }
    vec_each(image, &table->changed_images) {
        (*image)->inheritance_stored = false;
        vec_each(mapping, &(*image)->space.live)
            mapping->stored = mapping->is_inherited;
    }
}

void table_free(struct table *table)
{
    map_each(slot, &table->threads)
        for (struct thread *thread = slot->pointer; thread; thread = thread->older)
            table_end_thread(table, thread, 1);
    vec_each(thread, &table->ended_threads)
        free_thread(table, *thread);
    map_free(&table->images);
    map_free(&table->threads);
    vec_free(&table->changed_images);
    vec_free(&table->wanting_details);
    vec_free(&table->changed_threads);
    vec_free(&table->ended_threads);
    vec_each(row, &table->retired_tasks)
        free(row->cgroup);
    vec_free(&table->retired_tasks);
    vec_free(&table->targets);
    cgroup_paths_release(&table->cgroup_paths);
}
