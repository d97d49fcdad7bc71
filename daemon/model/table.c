#include "model/table.h"

#include "base/text.h"

enum { MAX_NAMES = 1024 };

#define TELL_WATCHER(table, operation, ...)                                                \
    ((table)->watcher ? (table)->watcher->operation((table)->watcher_context, __VA_ARGS__) \
                      : (void)0)

bool table_covers_cgroup(const struct table *table, const char *cgroup)
{
    if (!table->cgroup || strcmp(table->cgroup, "/") == 0)
        return true;
    return cgroup && text_starts(cgroup, table->cgroup) &&
           strchr("/", cgroup[strlen(table->cgroup)]);
}

bool table_covers_user(const struct table *table, const struct image *image)
{
    return !table->uids || (image->uid != UNKNOWN && id_list_has(table->uids, image->uid));
}

bool table_is_relevant(const struct table *table, const struct image *image)
{
    return image->is_published || image->has_tasks ||
           (table_covers_user(table, image) &&
            (image->sampled || table_covers_cgroup(table, image->cgroup)));
}

void table_touch(struct table *table, struct image *image)
{
    if (!image->changed)
        vec_add(&table->changed_images, image);
    image->changed = true;
}

void table_touch_thread(struct table *table, struct thread *thread)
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

void table_end_thread(struct table *table, struct thread *thread, int64_t time)
{
    if (thread->ended)
        return;
    struct image *image = thread->image;
    thread->ended = MAX(MAX(time, thread->started), 1);
    thread->last_seen = MAX(thread->last_seen, thread->ended);
    thread->ended_ns = thread->ended + table->wall_offset;
    *(thread->previous ? &thread->previous->next : &image->threads) = thread->next;
    if (thread->next)
        thread->next->previous = thread->previous;
    table_touch_thread(table, thread);
    vec_add(&table->ended_threads, thread);
    if (!image->threads) {
        if (image->generated)
            image->generated->generated.has_ended = true;
        image->ended = thread->ended;
        image->ended_ns = thread->ended_ns;
        table_touch(table, image);
        TELL_WATCHER(table, note_end, image);
    }
}

void table_end_image(struct table *table, struct image *image, int64_t time)
{
    while (image->threads)
        table_end_thread(table, image->threads, time);
}

struct image *table_add_image(struct table *table, uint32_t pid, enum origin origin, int64_t time)
{
    struct image *before = table_image(table, pid), *image = NEW(struct image);
    if (before)
        table_end_image(table, before, time);
    *image = (struct image){.id = ++*table->last_image_id,
                            .pid = pid,
                            .origin = origin,
                            .uid = UNKNOWN,
                            .exit_code = UNKNOWN,
                            .started_ns = time + table->wall_offset};
    image->born = image->started = time;
    image->generation = table->generation;
    image->publishes_mappings = !table->whole_machine;
    map_put_pointer(&table->images, pid, 0, image);
    table_touch(table, image);
    return image;
}

struct thread *table_add_thread(struct table *table, struct image *image, uint32_t tid,
                                const char *comm, int64_t time)
{
    struct thread *thread = NEW(struct thread);
    *thread = (struct thread){
        .id = ++*table->last_thread_id, .tid = tid, .started_ns = time + table->wall_offset};
    thread->image = image;
    thread->started = time;
    thread->next = image->threads;
    if (thread->next)
        thread->next->previous = thread;
    image->threads = thread;
    image->thread_count++;
    if (image->ended) { /* it had threads that we did not know of */
        image->ended = image->ended_ns = 0;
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
    if (text_equal(cgroup, image->cgroup) ||
        (image->sampled && !table_covers_cgroup(table, cgroup)))
        return;
    replace(&image->cgroup, cgroup);
    table_touch(table, image);
}

static void inherit_attributes(struct image *image, const struct image *from)
{
    image->uid = from->uid;
    replace(&image->cgroup, from->cgroup);
    image->of_command = from->of_command;
}

void table_inherit(const struct table *table, struct image *child, struct image *parent)
{
    inherit_attributes(child, parent);
    replace(&child->exe, parent->exe);
    replace(&child->args, parent->args);
    replace(&child->script, parent->script);
    child->parent_id = table_is_relevant(table, parent) ? parent->id : 0;
    child->parent_pid = parent->pid;
    child->generation = parent->generation;
    /* Most children exec at once; their mappings are worth storing only if they are sampled. */
    child->publishes_mappings = child->inheritance_is_published = false;
    space_inherit(&child->space, &parent->space, child->started);
    TELL_WATCHER(table, note_fork, child, parent);
}

struct image *table_exec(struct table *table, uint32_t pid, const char *comm, int64_t time)
{
    struct image *before = table_image(table, pid);
    struct image *image = table_add_image(table, pid, ORIGIN_EXEC, time);
    if (before && !before->exit_confirmed) {
        inherit_attributes(image, before);
        image->previous_id = table_is_relevant(table, before) ? before->id : 0;
        image->parent_id = before->parent_id;
        image->parent_pid = before->parent_pid;
        image->born = before->born;
        before->replaced_by_exec = true;
        /* /proc runs ahead of events, so what it said after the exec was about the new image. */
        if (before->cgroup_read > time)
            table_set_cgroup(table, before, before->former_cgroup);
    }
    image->of_command |= pid == table->command_pid;
    struct thread *thread = table_add_thread(table, image, pid, comm, time);
    thread->fork_reporters = BY_BOTH;
    if (thread->older && before && before->replaced_by_exec)
        thread->older->exit_reporters = BY_BOTH;
    table_want_details(table, image);
    return image;
}

void table_redate_exec(struct table *table, struct image *image, int64_t time)
{
    struct thread *thread = table_thread(table, image->pid);
    if (!thread || thread->image != image || !thread->older || time <= image->started)
        return;
    struct thread *older = thread->older;
    image->started = thread->started = older->ended = older->image->ended = time;
    older->last_seen = MAX(older->last_seen, time);
    image->started_ns = thread->started_ns = older->ended_ns = older->image->ended_ns =
        time + table->wall_offset;
    table_touch_thread(table, thread);
    table_touch_thread(table, older);
    table_touch(table, image);
    table_touch(table, older->image);
}

void table_rename(struct table *table, struct thread *thread, const char *comm, int64_t time)
{
    struct thread_name name = {time, thread->names.len ? vec_last(&thread->names)->number + 1 : 0};
    text_copy(name.comm, sizeof(name.comm), comm);
    if (thread->names.len && strcmp(thread->comm, name.comm) == 0)
        return;
    size_t stale = thread->names.len >= MAX_NAMES;
    while (stale + 1 < thread->names.len && thread->names.at[stale + 1].since <= table->horizon)
        stale++;
    if (stale) {
        thread->names.len -= stale;
        memmove(thread->names.at, thread->names.at + stale, thread->names.len * sizeof(name));
    }
    vec_add(&thread->names, name);
    memcpy(thread->comm, name.comm, COMM_SIZE);
    table_touch_thread(table, thread);
    if (thread->tid == thread->image->pid || !thread->image->comm[0]) {
        memcpy(thread->image->comm, name.comm, COMM_SIZE);
        table_touch(table, thread->image);
    }
}

const struct thread_name *thread_name_at(const struct thread *thread, int64_t time)
{
    const struct thread_name *name = vec_last(&thread->names);
    while (name > thread->names.at && name->since > time)
        name--;
    return name;
}

struct thread *table_thread_at(const struct table *table, uint32_t pid, uint32_t tid, int64_t time)
{
    struct thread *found = NULL;
    for (struct thread *thread = table_thread(table, tid); thread; thread = thread->older) {
        if (thread->image->pid != pid)
            continue;
        found = thread;
        if (thread->started <= time)
            break;
    }
    return found;
}

uint32_t table_live_tid(const struct table *table, const struct image *image)
{
    const struct thread *leader = table_thread(table, image->pid);
    bool leader_lives = leader && leader->image == image && !leader->ended;
    return leader_lives || !image->threads ? image->pid : image->threads->tid;
}

bool table_map(struct table *table, struct image *image, struct mapping mapping)
{
    space_prune(&image->space, table->horizon);
    bool is_new = space_map(&image->space, mapping);
    if (is_new && image->publishes_mappings)
        table_touch(table, image);
    if (is_new)
        TELL_WATCHER(table, note_mapping, image, &mapping);
    return is_new;
}

static void free_thread(struct table *table, struct thread *thread)
{
    struct image *image = thread->image;
    struct thread *newer = table_thread(table, thread->tid);
    if (newer == thread && thread->older)
        map_put_pointer(&table->threads, thread->tid, 0, thread->older);
    else if (newer == thread)
        map_remove(&table->threads, thread->tid, 0);
    for (; newer; newer = newer->older)
        if (newer->older == thread)
            newer->older = thread->older;
    vec_free(&thread->names);
    free(thread);

    if (--image->thread_count)
        return;
    if (table_image(table, image->pid) == image)
        map_remove(&table->images, image->pid, 0);
    TELL_WATCHER(table, note_free, image);
    free(image->exe);
    free(image->args);
    free(image->script);
    free(image->cgroup);
    free(image->former_cgroup);
    space_free(&image->space);
    module_unref(image->generated);
    free(image);
}

void table_forget(struct table *table, int64_t horizon,
                  void (*notice)(void *context, const struct thread *thread), void *context)
{
    size_t kept = 0;
    table->horizon = horizon;
    vec_each(thread, &table->ended_threads) {
        if ((*thread)->last_seen >= horizon || (*thread)->image->wants_details) {
            table->ended_threads.at[kept++] = *thread;
            continue;
        }
        notice(context, *thread);
        free_thread(table, *thread);
    }
    table->ended_threads.len = kept;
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
}
