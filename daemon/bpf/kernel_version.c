#include "bpf/kernel_version.h"

#include "base/cursor.h"
#include "base/mem.h"

#define VERSION(major, minor, patch) ((uint64_t)(major) << 32 | (minor) << 16 | (patch))

/* 0 if the text does not begin with a version. */
static uint64_t parse(const char *text)
{
    struct cursor in = cursor_over(text, strlen(text));
    uint64_t major = cursor_number(&in, 10), minor = 0, patch = 0;
    if (cursor_accept(&in, "."))
        minor = cursor_number(&in, 10);
    if (cursor_accept(&in, "."))
        patch = cursor_number(&in, 10);
    return in.failed ? 0 : VERSION(MIN(major, 0xffff), MIN(minor, 0xffff), MIN(patch, 0xffff));
}

static uint64_t version_of(const struct utsname *system)
{
    uint64_t version = parse(system->release);
    /* Debian's release has 0 for the patch level, and the true one follows its name. */
    const char *debian = strstr(system->version, " Debian ");
    if (debian && parse(debian + strlen(" Debian ")) >> 16 == version >> 16)
        version = parse(debian + strlen(" Debian "));
    return version;
}

int kernel_version_check(const struct utsname *system, struct error *error)
{
    uint64_t version = version_of(system);
    unsigned major = version >> 32, minor = version >> 16 & 0xffff, patch = version & 0xffff;

    if (version < VERSION(5, 17, 0))
        return fail(error, ENOTSUP, "Linux %u.%u is too old for it" CURE "use 6.1.36 or later",
                    major, minor);
    if ((version >= VERSION(5, 19, 0) && version < VERSION(6, 1, 36)) ||
        (version >= VERSION(6, 2, 0) && version < VERSION(6, 3, 10)))
        return fail(error, ENOTSUP,
                    "on Linux %u.%u.%u it could hang the machine" CURE
                    "use a 6.1 from 6.1.36 on, or 6.3.10 or later",
                    major, minor, patch);
    return 0;
}

int kernel_version_check_tracing(const struct utsname *system, bool has_uprobes,
                                 struct error *error)
{
    uint64_t version = version_of(system);
    /* Before this, a map that grows could not safely do so inside the scheduler. */
    if (version < VERSION(6, 1, 0))
        return fail(error, ENOTSUP,
                    "it can trace only from Linux 6.1 on" CURE "use 6.1.45 or later");
    /* There, a uprobe's program that is preempted while it writes to a ring upsets the next. */
    if (has_uprobes && (version < VERSION(6, 1, 45) ||
                        (version >= VERSION(6, 2, 0) && version < VERSION(6, 4, 10))))
        return fail(error, ENOTSUP,
                    "on this kernel it could crash the machine at a uprobe" CURE
                    "use a 6.1 from 6.1.45 on, or 6.4.10 or later");
    return 0;
}

bool kernel_version_filters_returns(const struct utsname *system)
{
    uint64_t version = version_of(system);
    return version >= VERSION(6, 11, 0) && version < VERSION(6, 14, 0) &&
           (version < VERSION(6, 12, 14) || version >= VERSION(6, 13, 0));
}

bool kernel_version_links_uprobes(const struct utsname *system)
{
    return version_of(system) >= VERSION(6, 12, 0);
}
