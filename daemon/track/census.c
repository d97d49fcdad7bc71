#include "track/census.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/time_share.h"
#include "track/procfs.h"

enum { MAX_ANCESTORS = 64 };
/* /proc rounds start times down, so a later one by this much is another process. */
static const int64_t birth_slack = 5 * MILLISECOND;
static const int64_t exec_patience = 100 * MILLISECOND;
static const int64_t search_pause = 250 * MILLISECOND;
static const struct time_share retry_share = {.one_in = 20, .burst = 100 * MILLISECOND};
static const int64_t min_cgroup_pause = 100 * MILLISECOND, max_cgroup_pause = 500 * MILLISECOND;
/* Where samples tell the cgroup, /proc is needed only for processes that do not run. */
static const int64_t max_sleeper_cgroup_pause = 10 * SECOND;

/* A thread through which /proc shows the process. */
static uint32_t live_tid(const struct table *table, const struct image *image)
{
    const struct thread *leader = table_thread(table, image->row.pid);
    bool leader_lives = leader && leader->image == image && !leader->ended;
    return leader_lives || !image->threads ? image->row.pid : image->threads->row.tid;
}

/* Whether /proc shows another program by now. A rename changes the path but not the file. */
static bool has_execed(const struct table *table, const struct image *image)
{
    uint32_t tid = live_tid(table, image);
    AUTO_FREE char *exe = procfs_exe(table->proc, tid), *link = mem_printf("%u/exe", tid);
    if (!exe || !image->row.exe || strcmp(exe, image->row.exe) == 0)
        return false;
    struct mappings mappings = space_mappings(&image->space);
    vec_each(mapping, &mappings)
        if (strcmp(mapping->module->path, image->row.exe) == 0)
            return !catalog_is_same_file(mapping->module, table->proc, link);
    return true;
}

/* Adds those that overlap the addresses from `first` to `last`. */
static void read_maps(struct table *table, struct image *image, int64_t since, uint64_t first,
                      uint64_t last)
{
    uint32_t tid = live_tid(table, image);
    AUTO_BUFFER text = {0};
    if ((!table->ignores_code && procfs_read(table->proc, tid, "maps", &text) < 0) ||
        has_execed(table, image) || !table_may_see(table, tid))
        return;
    if (!image->row.exe) {
        image->row.exe = procfs_exe(table->proc, tid);
        table_touch(table, image);
    }
    struct map_record record;
    for (struct cursor in = cursor_over(text.at, text.len); procfs_next_code(&in, &record);) {
        if (record.end > first && record.start <= last) {
            procfs_confirm_path(table->proc, tid, &record);
            table_map(table, image, tid, &record, MAX(since, image->started), false);
        }
        free(record.path);
    }
}

void census_read_maps(struct table *table, struct image *image, int64_t since)
{
    read_maps(table, image, since, 0, UINT64_MAX);
}

bool census_find_code(struct table *table, struct image *image, uint64_t address, int64_t time)
{
    int64_t now = clock_monotonic();
    /* Where something has been mapped since, /proc no longer shows what ran. */
    if (image->ended || now < image->next_search || space_find(&image->space, address, now))
        return false;
    image->next_search = now + search_pause;
    read_maps(table, image, time, address, address);
    return space_find(&image->space, address, time);
}

static struct module *reach_again(struct table *table, struct image *image,
                                  const struct map_record *record, const struct mapping *mapping)
{
    /* Its time makes the catalog refuse a file that has been written since it was mapped. */
    struct mapper mapper = {live_tid(table, image), image->parent_pid,
                            mapping->since + table->wall_offset, table->viewer};
    if (mapping->module->kind == MODULE_VDSO)
        return record->start > UINT32_MAX ? catalog_vdso(table->catalog) : NULL;
    if (mapping->module->kind == MODULE_FILE)
        return strcmp(record->path, mapping->module->path) == 0
                   ? catalog_file(table->catalog, record, mapper)
                   : NULL;
    if (image->anonymous && !catalog_has_missed(image->anonymous))
        return module_ref(image->anonymous);
    struct module *module =
        catalog_anonymous(table->catalog, image->row.pid, mapper, image->born + table->wall_offset);
    if (!catalog_has_missed(module)) {
        module_unref(image->anonymous);
        image->anonymous = module_ref(module);
    }
    return module;
}

static bool replace_missed(struct table *table, struct image *image, struct module *missed,
                           int64_t now)
{
    uint32_t tid = live_tid(table, image);
    AUTO_BUFFER text = {0};
    if (procfs_read(table->proc, tid, "maps", &text) < 0 || has_execed(table, image) ||
        !table_may_see(table, tid))
        return false;
    CLEANUP(module_unrefp) struct module *held = module_ref(missed);
    bool is_replaced = false;
    struct map_record record;
    for (struct cursor in = cursor_over(text.at, text.len); procfs_next_code(&in, &record);) {
        const struct mapping *known = space_find(&image->space, record.start, now);
        if (known && known->module == held) {
            procfs_confirm_path(table->proc, tid, &record);
            procfs_trim_path(table->proc, tid, record.path);
            CLEANUP(module_unrefp)
            struct module *module = reach_again(table, image, &record, known);
            struct mapping mapping = *known;
            mapping.module = module;
            mapping.stored = mapping.is_inherited; /* its row lacks the build ID */
            is_replaced |=
                module && !catalog_has_missed(module) && space_map(&image->space, mapping);
        }
        free(record.path);
    }
    if (is_replaced && image->lists_mappings)
        table_touch(table, image);
    return is_replaced;
}

bool census_retry_code(struct table *table, struct image *image, struct module *missed)
{
    /* No inspector is asked for such a module's rules, so that pause is free for this. */
    if (image->ended || backoff_is_pausing(&missed->rules_backoff))
        return false;
    /* A process can have thousands of them, and each try reads all its mappings. */
    int64_t now = clock_monotonic();
    if (!time_share_allows(retry_share, table->retries_paid_until, now))
        return false;
    backoff_fail(&missed->rules_backoff, now, now);
    bool is_replaced = replace_missed(table, image, missed, now);
    table->retries_paid_until =
        time_share_spend(retry_share, table->retries_paid_until, now, clock_monotonic());
    return is_replaced;
}

static void check_threads(struct table *table, struct image *image, const id_list *tids,
                          int64_t now)
{
    vec_each(tid, tids) {
        struct proc_stat stat;
        if (procfs_stat(table->proc, *tid, &stat) < 0)
            continue;
        struct thread *thread = table_thread(table, *tid);
        if (!thread || thread->image != image) {
            if (stat.dead)
                continue;
            thread = table_add_thread(table, image, *tid, stat.comm,
                                      MAX(procfs_start_time(&stat), image->started));
            thread->scanned = now;
        }
        table_rename(table, thread, stat.comm, now);
        if (stat.dead)
            table_end_thread(table, thread, now);
    }
    for (struct thread *thread = image->threads, *next; thread; thread = next) {
        next = thread->next;
        if (!id_list_has(tids, thread->row.tid))
            table_end_thread(table, thread, now);
    }
}

static struct image *adopt(struct table *table, uint32_t pid, const struct proc_stat *stat,
                           int64_t now)
{
    struct image *image = table_add_image(table, pid, "scan", procfs_start_time(stat));
    table_add_thread(table, image, pid, stat->comm, image->started)->scanned = now;
    const struct image *parent = table_image(table, stat->parent_pid);
    if (parent && parent != image) {
        image->row.parent_id = table_lists(table, parent) ? parent->row.id : 0;
        image->of_command = parent->of_command;
    }
    if (table->cgroup) /* its children, who come next, need to know whether it is listed */
        image->row.cgroup = procfs_cgroup(table->proc, pid);
    image->parent_pid = stat->parent_pid;
    image->scanned = now;
    table_want_details(table, image);
    return image;
}

static struct image *check(struct table *table, uint32_t pid, int64_t since, unsigned depth)
{
    int64_t now = clock_monotonic();
    struct image *image = table_image(table, pid);
    struct proc_stat stat;
    id_list tids = {0};
    int result = procfs_stat(table->proc, pid, &stat) ?: procfs_threads(table->proc, pid, &tids);
    /* Out of descriptors or memory, we learn nothing. */
    if (result < 0 && result != -ENOENT && result != -ESRCH)
        return image && !image->ended ? image : NULL;
    bool lives = result == 0 && !(stat.dead && stat.threads <= 1) && table_may_see(table, pid);
    bool same = lives && image && procfs_start_time(&stat) < image->born + birth_slack;
    bool execed = same && has_execed(table, image);

    if (image && image->generation != table->generation && (!same || execed))
        space_forget(&image->space, since); /* it is too late to learn what it mapped */
    if (image)
        image->generation = table->generation;
    if (image && !lives)
        table_end_image(table, image, now);
    if (!lives || (same && image->ended)) {
        vec_free(&tids);
        return NULL;
    }

    if (execed) {
        image = table_exec(table, pid, stat.comm, MAX(since, image->started + 1));
        image->scanned = now;
    } else if (!same) {
        /* A parent comes first, so that its child's row can refer to it. */
        bool wants_parent = table->whole_machine || id_list_has(&table->targets, stat.parent_pid);
        if (wants_parent && stat.parent_pid && stat.parent_pid != pid && depth < MAX_ANCESTORS &&
            !table_image(table, stat.parent_pid))
            check(table, stat.parent_pid, since, depth + 1);
        image = adopt(table, pid, &stat, now);
        since = image->started;
    }
    check_threads(table, image, &tids, now);
    census_read_maps(table, image, since);
    vec_free(&tids);
    return image;
}

struct image *census_check(struct table *table, uint32_t pid, int64_t since)
{
    return check(table, pid, since, 0);
}

static bool read_uid(const struct table *table, struct image *image, uint32_t tid)
{
    if (image->uid_is_followed && image->row.uid != UNKNOWN)
        return true;
    struct proc_status status;
    if (procfs_status(table->proc, tid, &status) < 0 || status.pid != image->row.pid ||
        !table_may_see(table, tid))
        return false;
    image->row.uid = status.uid;
    return true;
}

static void read_cgroup(struct table *table, struct image *image)
{
    AUTO_FREE char *cgroup = procfs_cgroup(table->proc, live_tid(table, image));
    image->cgroup_read = clock_monotonic();
    free(image->former_cgroup);
    image->former_cgroup = mem_strdup(image->row.cgroup);
    if (!cgroup || text_equal(cgroup, image->row.cgroup))
        return;
    cgroup_paths_look_up(&table->cgroup_paths, cgroup);
    table_set_cgroup(table, image, cgroup);
}

void census_follow_cgroup(struct table *table, struct image *image, int64_t time)
{
    /* Most moves come soon after the start, so the pause grows with age. */
    int64_t last = MAX(MAX(image->cgroup_read, image->cgroup_sampled), image->started);
    int64_t pause =
        MIN(MAX(last - image->started, min_cgroup_pause),
            table->cgroup_paths.hierarchy ? max_sleeper_cgroup_pause : max_cgroup_pause);
    /* A child is often moved to its cgroup just after the fork. */
    bool is_inherited = !image->cgroup_read && !image->cgroup_sampled;
    bool is_due =
        is_inherited || time > last + pause || !table_covers_cgroup(table, image->row.cgroup);
    if (is_due && !image->ended && image->row.pid && table_may_see(table, live_tid(table, image)))
        read_cgroup(table, image);
    /* A cgroup's events see nothing outside it, wherever the process is by now. */
    if (!table_covers_cgroup(table, image->row.cgroup))
        table_set_cgroup(table, image, table->cgroup);
}

const char *census_sampled_cgroup(struct table *table, struct thread *thread, uint64_t id,
                                  int64_t time)
{
    struct image *image = thread->image;
    if (!id || !image->row.pid) {
        census_follow_cgroup(table, image, time);
        return image->row.cgroup;
    }
    /* Whatever a cgroup's events saw was in it, or below. */
    const char *path =
        cgroup_paths_find(&table->cgroup_paths, id, table->proc, thread->row.tid) ?: table->cgroup;
    if (!path)
        return "";
    if (time > MAX(image->cgroup_sampled, image->cgroup_read) ||
        !table_covers_cgroup(table, image->row.cgroup))
        table_set_cgroup(table, image, path);
    image->cgroup_sampled = MAX(image->cgroup_sampled, time);
    return path;
}

/* Returns false if exec has not got far enough yet. */
static bool read_details(struct table *table, struct image *image)
{
    uint32_t tid = live_tid(table, image);
    if (image->replaced_by_exec || table_image(table, image->row.pid) != image ||
        !read_uid(table, image, tid))
        return true;
    if (!image->ended || !image->row.cgroup)
        read_cgroup(table, image);
    table_touch(table, image);

    /* Without records of mappings, only /proc can tell the program. The name shows a later exec. */
    struct proc_stat stat;
    if (table->ignores_code && !image->row.exe && !image->ended) {
        AUTO_FREE char *exe = procfs_exe(table->proc, tid);
        if (procfs_stat(table->proc, tid, &stat) == 0 && strcmp(stat.comm, image->row.comm) == 0)
            image->row.exe = TAKE(exe);
    }

    /* Arguments can hold secrets: as a rule, only those of what the user launched are kept. */
    bool is_wanted = table->arguments == ARGUMENTS_ALL ||
                     (table->arguments == ARGUMENTS_OF_COMMANDS && image->of_command);
    if (!is_wanted || image->row.args || image->ended)
        return true;
    AUTO_FREE char *args = procfs_args(table->proc, tid), *exe = procfs_exe(table->proc, tid);
    if (args && exe && text_equal(exe, image->row.exe) && table_may_see(table, tid))
        image->row.args = TAKE(args);
    return image->row.args || clock_monotonic() - image->started > exec_patience;
}

void census_read_details(struct table *table)
{
    size_t kept = 0;
    vec_each(image, &table->wanting_details) {
        (*image)->wants_details = !read_details(table, *image);
        if ((*image)->wants_details)
            table->wanting_details.at[kept++] = *image;
    }
    table->wanting_details.len = kept;
}
