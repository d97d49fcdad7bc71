#include "format/service.h"

#include "base/mem.h"
#include "base/scope.h"
#include "base/text.h"

/* Runtimes put their own prefix and ending around it: docker-ID.scope, crio-ID, or just ID. */
const char *service_container_id(const char *cgroup)
{
    for (const char *part = cgroup, *end; *part; part = end + (*end != '\0')) {
        end = strchrnul(part, '/');
        /* Podman and CRI-O give the same id to the cgroup of a container's monitor. */
        if (end - part < CONTAINER_ID_DIGITS || memmem(part, end - part, "conmon-", 7))
            continue;
        const char *ending = memrchr(part, '.', end - part);
        const char *after = ending && text_starts(ending, ".scope") ? ending : end;
        if (after - part < CONTAINER_ID_DIGITS)
            continue;
        const char *id = after - CONTAINER_ID_DIGITS;
        if (strspn(id, "0123456789abcdef") == CONTAINER_ID_DIGITS &&
            (id == part || strchr("-:", id[-1])))
            return id;
    }
    return NULL;
}

char *service_short_container_id(const char *cgroup)
{
    const char *id = service_container_id(cgroup);
    return id ? mem_strndup(id, CONTAINER_SHORT_ID_DIGITS) : NULL;
}

static bool is_unit(const char *name)
{
    static const char *const endings[] = {".service", ".scope", ".socket", ".mount", ".swap"};
    for (size_t i = 0; i < LENGTH(endings); i++)
        if (text_ends(name, endings[i]))
            return true;
    return false;
}

static bool is_user_manager(const char *unit)
{
    return text_starts(unit, "user@");
}

/* What lies below a unit is its own affair, except for the units that a user's manager runs. */
char *service_unit(const char *cgroup)
{
    AUTO_FREE char *path = mem_strdup(cgroup);
    const char *unit = NULL;
    for (char *rest = path, *part; (!unit || is_user_manager(unit)) && (part = strsep(&rest, "/"));)
        unit = is_unit(part) ? part : unit;
    return mem_strdup(unit);
}

const char *service_name(struct service_facts facts)
{
    /* A scope, such as a login's, holds whatever somebody has started there. */
    bool is_service = text_ends(facts.unit, ".service") && !is_user_manager(facts.unit);
    return *facts.container ? facts.container
           : is_service     ? facts.unit
           : *facts.script  ? facts.script
           : *facts.exe     ? text_basename(facts.exe)
                            : facts.comm;
}
