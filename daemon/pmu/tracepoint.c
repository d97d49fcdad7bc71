#include "pmu/tracepoint.h"

#include <sys/mount.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/scope.h"
#include "pmu/directory.h"

enum { LARGEST_FORMAT = 1 << 16 };

static int open_events(void)
{
    static const char *const usual[] = {"/sys/kernel/tracing/events",
                                        "/sys/kernel/debug/tracing/events"};
    for (size_t i = 0; i < LENGTH(usual); i++) {
        int fd = open(usual[i], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd >= 0)
            return fd;
    }
    /* A mount that is attached nowhere: nobody else sees it, and it goes with its descriptor. */
    AUTO_CLOSE int filesystem = fsopen("tracefs", FSOPEN_CLOEXEC);
    if (filesystem < 0 || fsconfig(filesystem, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    AUTO_CLOSE int root = fsmount(filesystem, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
    return root < 0 ? -1 : openat(root, "events", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int read_file(const char *system, const char *name, const char *file, struct buffer *text)
{
    AUTO_CLOSE int events = open_events();
    if (events < 0)
        return -EACCES;
    AUTO_CLOSE int folder = directory_open_any_case(events, system);
    AUTO_CLOSE int tracepoint = directory_open_any_case(folder, name);
    return tracepoint < 0 || file_read(tracepoint, file, LARGEST_FORMAT, text) < 0 ? -ENOENT : 0;
}

int tracepoint_encode(const char *system, const char *name, struct perf_event_attr *attr)
{
    AUTO_BUFFER id = {0};
    TRY(read_file(system, name, "id", &id));
    *attr = (struct perf_event_attr){.type = PERF_TYPE_TRACEPOINT,
                                     .config = strtoull(buffer_text(&id), NULL, 10)};
    return 0;
}

int tracepoint_read_format(const char *event, struct buffer *format)
{
    AUTO_FREE char *copy = mem_strdup(event);
    char *rest = copy;
    const char *system = strsep(&rest, ":"), *name = strsep(&rest, ":");
    return name ? read_file(system, name, "format", format) : -ENOENT;
}

struct listing {
    event_visitor *visit;
    void *context;
    const char *system;
};

static void list_tracepoint(void *context, int folder, const char *name)
{
    const struct listing *listing = context;
    AUTO_FREE char *id = mem_printf("%s/id", name),
                   *full = mem_printf("%s:%s", listing->system, name);
    if (faccessat(folder, id, R_OK, AT_EACCESS) == 0)
        listing->visit(listing->context, &(struct event_description){full, "tracepoint", ""});
}

static void list_system(void *context, int events, const char *name)
{
    ((struct listing *)context)->system = name;
    if (strcmp(name, "ftrace") != 0) /* the tracer's own record types */
        directory_each(events, name, list_tracepoint, context);
}

void tracepoint_each_event(event_visitor *visit, void *context)
{
    AUTO_CLOSE int events = open_events();
    directory_each(events, ".", list_system, &(struct listing){visit, context, NULL});
}
