#include "base/clock.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"

/* The inode number of the first time namespace, which the kernel fixes. */
static const uint64_t root_time_namespace = 0xEFFFFFFA;

int64_t clock_namespace_offset;

int clock_read_namespace(struct error *error)
{
    struct stat own, of_children;
    if (stat("/proc/self/ns/time", &own) < 0 || own.st_ino == root_time_namespace)
        return 0;
    /* The file below describes the namespace that our children would get. */
    if (stat("/proc/self/ns/time_for_children", &of_children) == 0 &&
        of_children.st_ino != own.st_ino)
        return fail(error, ENOTSUP,
                    "the offset of this time namespace cannot be read, since another was made for "
                    "our children" CURE "give unshare the option --fork");
    AUTO_BUFFER text = {0};
    const char *line = file_read(AT_FDCWD, "/proc/self/timens_offsets", 4096, &text) == 0
                           ? strstr(buffer_text(&text), "monotonic ")
                           : NULL;
    if (!line)
        return fail(error, ENOTSUP,
                    "/proc/self/timens_offsets does not give the offset of this time namespace" CURE
                    "run pmcd outside it");
    char *rest;
    int64_t seconds = strtoll(line + strlen("monotonic "), &rest, 10);
    clock_namespace_offset = clock_of_timespec(seconds, strtoll(rest, NULL, 10));
    return 0;
}
