#include "pmu/condition.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/cursor.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/scope.h"
#include "base/text.h"
#include "pmu/cgroup.h"

static const int64_t search_interval = 10 * SECOND;

int condition_parse(struct condition *condition, const char *text, struct error *error)
{
    static const struct {
        const char *name, *pressure;
    } kinds[] = {
        {"cpu"}, {"cpu-pressure", "cpu"}, {"memory-pressure", "memory"}, {"io-pressure", "io"}};
    const char *sign = strrchr(text, '>');
    char *end = NULL;
    *condition = (struct condition){.percent = sign ? strtod(sign + 1, &end) : 0};
    size_t name = strcspn(text, ":> "), length = sign ? (size_t)(sign - text) : 0;
    while (length && text[length - 1] == ' ')
        length--;
    for (size_t i = 0; i < LENGTH(kinds) && sign && text_is_clean(text); i++) {
        bool has_cgroup = text[name] == ':';
        if (name != strlen(kinds[i].name) || !text_starts(text, kinds[i].name) ||
            (has_cgroup ? length <= name + 1 : length != name) || end == sign + 1 ||
            (*end && !text_equal(end, "%")) || strlen(text) >= sizeof(condition->text) ||
            !(condition->percent >= 0))
            continue;
        if (condition->percent >= 100 && (!has_cgroup || kinds[i].pressure))
            return fail(error, EINVAL, "'%s' can never hold" CURE "give less than 100%%", text);
        text_copy(condition->text, sizeof(condition->text), text);
        if (has_cgroup)
            memcpy(condition->cgroup, text + name + 1, length - name - 1);
        condition->pressure = kinds[i].pressure;
        return 0;
    }
    return fail(
        error, EINVAL,
        "'%.100s' is no condition" CURE "give cpu, cpu-pressure, memory-pressure or io-pressure,"
        " perhaps with :CGROUP, and a share, in quotes: 'cpu>80%%' or 'cpu:nginx.service>150%%'",
        text);
}

static int find_file(struct condition *condition, struct error *error)
{
    const char *pressure = condition->pressure;
    if (!*condition->cgroup) {
        condition->path =
            pressure ? mem_printf("/proc/pressure/%s", pressure) : mem_strdup("/proc/stat");
        return 0;
    }
    if (clock_monotonic() < condition->next_search)
        return fail(error, ENOENT, "the cgroup is still gone");
    condition->next_search = clock_monotonic() + search_interval;
    CLEANUP(cgroup_close) struct cgroup cgroup = {.fd = -1};
    TRY(cgroup_open(&cgroup, condition->cgroup, error));
    char link[32];
    snprintf(link, sizeof(link), "/proc/self/fd/%d", cgroup.fd);
    AUTO_FREE char *folder = file_read_link(AT_FDCWD, link);
    condition->path =
        mem_printf("%s/%s.%s", folder ?: "", pressure ?: "cpu", pressure ? "pressure" : "stat");
    return 0;
}

/* The first line has ticks: user, nice, system, idle, iowait, irq, softirq and steal. */
static void read_ticks(struct cursor *line, uint64_t *used, uint64_t *whole)
{
    enum { IDLE = 3, IOWAIT = 4, COLUMNS = 8 };
    cursor_accept(line, "cpu");
    for (int column = 0; column < COLUMNS; column++) {
        uint64_t ticks = cursor_number(line, 10);
        *whole += ticks;
        *used += column == IDLE || column == IOWAIT ? 0 : ticks;
    }
}

int condition_read(struct condition *condition, double *percent, struct error *error)
{
    *percent = -1;
    if (!condition->path)
        TRY(find_file(condition, error));
    AUTO_BUFFER text = {0};
    int result = file_read_line(AT_FDCWD, condition->path, &text);
    const char *key = condition->pressure  ? "total="
                      : *condition->cgroup ? "usage_usec "
                                           : "cpu ",
               *found = result < 0 ? NULL : strstr(buffer_text(&text), key);
    if (!found) {
        error_set(error, -ENOTSUP, "cannot read %s for '%s'" CURE "%s", condition->path,
                  condition->text,
                  condition->pressure ? "boot with psi=1, or use cpu"
                                      : "name a cgroup of the unified hierarchy");
        /* The path is kept: a unit comes back to its place, and a search would hold up samples. */
        condition->whole = 0;
        return -ENOTSUP;
    }
    uint64_t used = 0, whole = 0;
    struct cursor line = cursor_over(found, strlen(found));
    if (condition->pressure || *condition->cgroup) {
        cursor_accept(&line, key);
        used = cursor_number(&line, 10);
        whole = clock_monotonic() / MICROSECOND;
    } else {
        read_ticks(&line, &used, &whole);
    }
    /* A cgroup that was made anew counts from 0 again. */
    if (condition->whole && whole > condition->whole && used >= condition->used)
        *percent = 100.0 * (double)(used - condition->used) / (double)(whole - condition->whole);
    condition->used = used;
    condition->whole = whole;
    return 0;
}

void condition_release(struct condition *condition)
{
    free(TAKE(condition->path));
}
