#include "pmu/probe_targets.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/file.h"
#include "base/text.h"
#include "bpf/kernel_version.h"
#include "heap/probes.h"
#include "pmu/descriptors.h"
#include "pmu/perf.h"
#include "system/procfs.h"

enum { RETURN_PROBE = 1, SEMAPHORE_SHIFT = 32 }; /* in an event's config */

struct opening {
    struct probe_target *target;
    const struct plan *plan;
    struct probe_files *files;
    int proc, root;
    uint32_t tid; /* one that lives, since the kernel knows a process's memory by that */
    struct error *error;
};

struct closing {
    const link_list *links;
    atomic_size_t next;
};

static void *close_some(void *argument)
{
    struct closing *closing = argument;
    for (size_t at; (at = closing->next++) < closing->links->len;)
        close(closing->links->at[at]);
    return NULL;
}

/* For each, the kernel waits some tens of milliseconds. Newer ones let threads share that. */
void link_list_close(link_list *links)
{
    enum { MOST_THREADS = 32 };
    struct closing closing = {links};
    pthread_t threads[MOST_THREADS];
    size_t count = 0;
    while (count + 1 < MIN(links->len, MOST_THREADS) &&
           thread_start(&threads[count], "pmcd-probes", close_some, &closing, &(struct error){0}) ==
               0)
        count++;
    close_some(&closing);
    while (count)
        pthread_join(threads[--count], NULL);
    vec_free(links);
}

/* It is never inherited: the kernel would open it anew with the child's rights, and fail the fork.
 */
static int link_by_event(const struct opening *opening, struct probe_link probe)
{
    int64_t type = file_read_number(SYSFS_PMUS "/uprobe/type", -1);
    struct perf_event_attr attr = {.type = type,
                                   .config = probe.semaphore << SEMAPHORE_SHIFT |
                                             (probe.program == PROBE_ALLOCATED ? RETURN_PROBE : 0),
                                   .uprobe_path = (uintptr_t)probe.path,
                                   .probe_offset = probe.code,
                                   .disabled = 1};
    struct perf_place place = {opening->tid ? (pid_t)opening->tid : -1, opening->tid ? -1 : 0};
    AUTO_CLOSE int event = type < 0 ? -ENOTSUP : perf_open(&attr, place, -1);
    return event < 0 ? event : tracer_link_event(opening->plan->tracer, probe, event);
}

static int set_probe(const struct opening *opening, const struct probe_place *place,
                     enum probe_program program, uint32_t what, link_list *links)
{
    const struct tracer *tracer = opening->plan->tracer;
    char path[32];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", place->file->file.fd);
    for (size_t i = 0; i < place->sites.len && !opening->target->is_only_trial; i++) {
        uint32_t pid = opening->target->pid;
        struct probe_link probe = {program,
                                   PROBE_COOKIE(pid, what),
                                   path,
                                   place->sites.at[i].code,
                                   place->sites.at[i].semaphore,
                                   pid};
        int link = tracer->links_uprobes ? tracer_link_probe(tracer, probe)
                                         : link_by_event(opening, probe);
        if (link >= 0)
            vec_add(links, link);
        link = link >= 0 && descriptors_run_short(link) ? -EMFILE : link;
        if (link < 0)
            return fail(opening->error, -link, "cannot probe '%s' in %s (%s)" CURE "%s",
                        place->name.name, place->name.path, strerror(-link),
                        link == -EMFILE ? "raise 'ulimit -n'"
                                        : "check that the kernel has CONFIG_UPROBE_EVENTS");
    }
    return 0;
}

/* Returns a descriptor. */
static int open_path(const struct opening *opening, const char *path)
{
    int fd = safe_open_path(opening->root, path, 0);
    return fd >= 0 ? fd
                   : fail(opening->error, ENOENT,
                          "cannot open %s: %m" CURE "give the path as the target sees it", path);
}

static int set_named(const struct opening *opening, const struct pmu_event *event)
{
    const struct plan *plan = opening->plan;
    struct probe_name name;
    const struct probe_place *place = NULL;
    TRY(probe_name_parse(event->name, &name, opening->error));
    AUTO_CLOSE int fd = open_path(opening, name.path);
    TRY(fd);
    TRY(probe_files_find(opening->files, opening->root, fd, &name, &place, opening->error));
    return set_probe(opening, place, plan_samples(plan) ? PROBE_HIT : PROBE_COUNT,
                     event - plan->events.at, &opening->target->links);
}

struct heap_file {
    int fd;
    const char *path;
};

static int find_in(const struct opening *opening, struct heap_file file, const char *provider,
                   const char *function, const struct probe_place **place)
{
    struct probe_name name;
    text_copy(name.path, sizeof(name.path), file.path);
    text_copy(name.provider, sizeof(name.provider), provider);
    text_copy(name.name, sizeof(name.name), function);
    return probe_files_find(opening->files, opening->root, file.fd, &name, place, opening->error);
}

/* Frees are watched first, so that none is missed for a block that was seen. */
static int set_library(const struct opening *opening, struct heap_file file)
{
    const struct probe_place *freed = NULL, *sampled = NULL;
    TRY(find_in(opening, file, HEAP_PROVIDER, HEAP_FREED, &freed));
    TRY(find_in(opening, file, HEAP_PROVIDER, HEAP_SAMPLED, &sampled));
    TRY(set_probe(opening, freed, PROBE_FREED, 0, &opening->target->links));
    return set_probe(opening, sampled, PROBE_SAMPLED, 0, &opening->target->links);
}

static int check_return_probes(const struct opening *opening)
{
    struct utsname system = {0};
    uname(&system);
    /* Any thread can take on a filter at any time, so it is no use looking for one. */
    if (kernel_version_filters_returns(&system))
        return fail(opening->error, ENOTSUP,
                    "on this kernel, a seccomp filter could kill process %u at a probe" CURE
                    "start it with " HEAP_LIBRARY " preloaded",
                    opening->target->pid);
    return 0;
}

/* Not `operator new`: an exception cannot pass a return probe. Other names are aliases of these. */
static int set_allocator(const struct opening *opening, struct heap_file file)
{
    static const struct {
        const char *name;
        enum allocator_call call;
    } functions[] = {
        {"malloc", ALLOCATOR_MALLOC},          {"calloc", ALLOCATOR_CALLOC},
        {"realloc", ALLOCATOR_REALLOC},        {"memalign", ALLOCATOR_MEMALIGN},
        {"aligned_alloc", ALLOCATOR_MEMALIGN}, {"posix_memalign", ALLOCATOR_POSIX_MEMALIGN}};
    link_list *links = &opening->target->allocator;
    const struct probe_place *place = NULL;
    TRY(check_return_probes(opening));
    TRY(find_in(opening, file, "", "free", &place));
    TRY(set_probe(opening, place, PROBE_FREE, 0, links));
    AUTO_MAP probed = {0};
    for (size_t i = 0; i < LENGTH(functions); i++) {
        if (find_in(opening, file, "", functions[i].name, &place) < 0 ||
            map_get(&probed, place->sites.at->code, 0))
            continue;
        map_put(&probed, place->sites.at->code, 0, 1);
        TRY(set_probe(opening, place, PROBE_ALLOCATED, 0, links));
        TRY(set_probe(opening, place, PROBE_ALLOCATE, functions[i].call, links));
    }
    return 0;
}

/* In the order in which the dynamic linker is likely to meet them. */
enum allocator_rank { IN_PROGRAM, IN_OUR_LIBRARY, IN_OTHER_LIBRARY, IN_LIBC, NOWHERE };

static enum allocator_rank rank_of(const char *path, const char *program)
{
    const char *name = text_basename(path);
    if (text_equal(path, program))
        return IN_PROGRAM;
    if (text_starts(name, HEAP_STEM))
        return IN_OUR_LIBRARY;
    if (text_starts(name, "lib") && strstr(name, "malloc"))
        return IN_OTHER_LIBRARY;
    return text_starts(name, "libc.so") || text_starts(name, "libc-2.") ||
                   text_starts(name, "ld-musl-")
               ? IN_LIBC
               : NOWHERE;
}

/* Returns 1 if the mapped file has the process's malloc, and has been dealt with. */
static int try_mapping(const struct opening *opening, const struct map_record *map,
                       enum allocator_rank rank, bool may_trace_allocator)
{
    AUTO_FREE char *link =
        mem_printf("%u/map_files/%" PRIx64 "-%" PRIx64, opening->tid, map->start, map->end);
    AUTO_CLOSE int fd = openat(opening->proc, link, O_PATH | O_CLOEXEC);
    struct heap_file file = {fd, map->path};
    const struct probe_place *place;
    if (fd < 0 || find_in(opening, file, "", "malloc", &place) < 0)
        return 0;
    if (rank == IN_OUR_LIBRARY)
        return set_library(opening, file) ?: 1;
    return may_trace_allocator ? set_allocator(opening, file) ?: 1 : 1;
}

static int set_heap_of_running(const struct opening *opening, bool may_trace_allocator)
{
    AUTO_BUFFER maps = {0};
    AUTO_FREE char *program = procfs_exe(opening->proc, opening->tid);
    procfs_read(opening->proc, opening->tid, "maps", &maps);
    for (enum allocator_rank rank = IN_PROGRAM; rank < NOWHERE; rank++) {
        struct cursor text = cursor_over(maps.at, maps.len);
        for (struct map_record map; procfs_next_code(&text, &map);) {
            AUTO_FREE char *path = map.path;
            procfs_trim_deleted(path);
            int result = rank_of(path, program) == rank
                             ? try_mapping(opening, &map, rank, may_trace_allocator)
                             : 0;
            if (result)
                return MIN(result, 0);
        }
    }
    return fail(
        opening->error, ENOENT,
        "process %u has no malloc to probe: it is static and stripped, or has a heap of its "
        "own, as Go has" CURE "-e page-faults shows where its memory grows",
        opening->target->pid);
}

static int set_heap(const struct opening *opening, bool may_trace_allocator)
{
    const char *path = opening->plan->heap_library;
    if (plan_attaches(opening->plan))
        return set_heap_of_running(opening, may_trace_allocator);
    if (!path)
        return fail(opening->error, EINVAL,
                    "the event alloc needs " HEAP_LIBRARY CURE "use --heap");
    AUTO_CLOSE int fd = open_path(opening, path);
    TRY(fd);
    return set_library(opening, (struct heap_file){fd, path});
}

static uint32_t find_live_thread(int proc, uint32_t pid)
{
    struct proc_stat stat;
    CLEANUP(id_list_free) id_list tids = {0};
    if (procfs_stat(proc, pid, &stat) == 0 && stat.dead)
        procfs_threads(proc, pid, &tids);
    vec_each(tid, &tids)
        if (*tid != pid)
            return *tid;
    return pid;
}

int probe_target_open(struct probe_target *target, const struct plan *plan,
                      struct probe_files *files, bool may_trace_allocator, struct error *error)
{
    AUTO_CLOSE int proc = open("/proc", O_PATH | O_CLOEXEC);
    uint32_t tid = target->pid ? find_live_thread(proc, target->pid) : 0;
    AUTO_CLOSE int root = tid ? procfs_open_root(proc, tid) : -1;
    if (tid && root < 0)
        return fail(error, ESRCH, "process %u exited before it could be probed", target->pid);
    if (tid != target->pid && plan->tracer->links_uprobes)
        return fail(error, ESRCH, "process %u cannot be probed, since its first thread has exited",
                    target->pid);
    struct opening opening = {target, plan, files, proc, root, tid, error};
    vec_each(event, &plan->events) {
        if (event->kind == EVENT_PROBE && (target->pid || plan_is_per_cpu(plan)))
            TRY(set_named(&opening, event));
        if (event->kind == EVENT_ALLOC && (!target->pid || plan->scope != SCOPE_COMMAND))
            TRY(set_heap(&opening, may_trace_allocator));
    }
    return 0;
}
