#include "pmu/sysfs.h"

#include "base/cursor.h"
#include "base/file.h"
#include "base/scope.h"
#include "base/text.h"
#include "pmu/directory.h"

enum { LARGEST_FILE = 4096 };

static bool read_entry(int pmu, const char *folder, const char *name, struct buffer *text)
{
    AUTO_CLOSE int directory = openat(pmu, folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int fd = directory_open_any_case(directory, name);
    if (fd < 0 || file_read_fd(fd, LARGEST_FILE, text) < 0)
        return false;
    buffer_truncate(text, strcspn(text->at, "\n"));
    return true;
}

static void add_pmu(void *context, int root, const char *name)
{
    AUTO_BUFFER type = {0};
    AUTO_BUFFER cpus = {0};
    if (!read_entry(root, name, "type", &type))
        return;
    struct sysfs_pmu pmu = {mem_strdup(name), strtoul(type.at, NULL, 10)};
    struct error ignored;
    pmu.is_core = read_entry(root, name, "cpus", &cpus);
    if (pmu.is_core || read_entry(root, name, "cpumask", &cpus))
        units_parse_list(name, cpus.at, UINT16_MAX, &pmu.cpus, &ignored);
    pmu.is_core |= strcmp(name, "cpu") == 0;
    vec_add((sysfs_pmu_list *)context, pmu);
}

void sysfs_read_pmus(const char *root, sysfs_pmu_list *pmus)
{
    directory_each(AT_FDCWD, root, add_pmu, pmus);
}

void sysfs_free_pmus(sysfs_pmu_list *pmus)
{
    vec_each(pmu, pmus) {
        free(pmu->name);
        vec_free(&pmu->cpus);
    }
    vec_free(pmus);
}

bool sysfs_has_core_pmu(const char *root)
{
    CLEANUP(sysfs_free_pmus) sysfs_pmu_list pmus = {0};
    sysfs_read_pmus(root, &pmus);
    vec_each(pmu, &pmus)
        if (pmu->is_core)
            return true;
    return false;
}

static int open_pmu(const char *root, const char *pmu)
{
    AUTO_FREE char *path = mem_printf("%s/%s", root, pmu);
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* NAME.scale and the like are about an event. */
static bool read_event(int pmu, const char *name, struct buffer *terms)
{
    return !strchr(name, '.') && read_entry(pmu, "events", name, terms);
}

bool sysfs_has_event(const char *root, const char *pmu, const char *name)
{
    AUTO_CLOSE int directory = open_pmu(root, pmu);
    AUTO_BUFFER terms = {0};
    return read_event(directory, name, &terms);
}

static void read_scale(int pmu, const char *name, struct event_scale *scale)
{
    AUTO_FREE char *factor_name = mem_printf("%s.scale", name),
                   *unit_name = mem_printf("%s.unit", name);
    AUTO_BUFFER factor = {0};
    AUTO_BUFFER unit = {0};
    if (read_entry(pmu, "events", unit_name, &unit))
        scale->factor = 1;
    if (read_entry(pmu, "events", factor_name, &factor))
        scale->factor = strtod(factor.at, NULL);
    text_copy(scale->unit, sizeof(scale->unit), buffer_text(&unit));
}

/* Spreads `value` over the bits that a format such as "config:0-7,32-35" names. */
static bool place_bits(const char *format, uint64_t value, struct perf_event_attr *attr)
{
    struct cursor in = cursor_over(format, strlen(format));
    __u64 *word = cursor_accept(&in, "config:")    ? &attr->config
                  : cursor_accept(&in, "config1:") ? &attr->config1
                  : cursor_accept(&in, "config2:") ? &attr->config2
                                                   : NULL;
    while (word && in.left && !in.failed) {
        uint64_t bit = cursor_number(&in, 10);
        uint64_t last = cursor_accept(&in, "-") ? cursor_number(&in, 10) : bit;
        for (; bit <= last && bit < 64; bit++, value >>= 1)
            *word = (*word & ~(UINT64_C(1) << bit)) | (value & 1) << bit;
        cursor_accept(&in, ",");
    }
    return word && !in.failed && !value;
}

/* `scale` is NULL within an event's own definition, which cannot name another. */
static int apply_terms(int pmu, const char *terms, struct event_scale *scale,
                       struct perf_event_attr *attr, struct error *error);

static int apply_term(int pmu, struct cursor term, struct event_scale *scale,
                      struct perf_event_attr *attr, struct error *error)
{
    cursor_skip_blanks(&term);
    struct cursor key_text = cursor_until(&term, '=');
    AUTO_FREE char *key = mem_strndup((const char *)key_text.at, key_text.left);
    AUTO_BUFFER text = {0};
    if (!term.left && scale && read_event(pmu, key, &text)) {
        read_scale(pmu, key, scale);
        return apply_terms(pmu, text.at, NULL, attr, error);
    }
    if (strcmp(key, "name") == 0 || (!scale && cursor_accept(&term, "?")))
        return 0;

    bool is_hex = cursor_accept(&term, "0x") || cursor_accept(&term, "0X");
    uint64_t value = term.left || is_hex ? cursor_number(&term, is_hex ? 16 : 10) : 1;
    if (term.failed || term.left)
        return fail(error, EINVAL, "'%s' wants a number, such as %s=0x3c", key, key);
    if (strcmp(key, "period") == 0) {
        attr->sample_period = value;
        return 0;
    }
    if (strcmp(key, "config") == 0 || strcmp(key, "config1") == 0 || strcmp(key, "config2") == 0)
        buffer_printf(&text, "%s:0-63", key);
    else if (!read_entry(pmu, "format", key, &text))
        return fail_as(error, ERROR_UNKNOWN_EVENT, EINVAL,
                       "the PMU has no event or term '%s'" CURE
                       "see its events/ and format/ in " SYSFS_PMUS,
                       key);
    if (!place_bits(text.at, value, attr))
        return fail(error, EINVAL, "the value of '%s' does not fit its bits, %s", key, text.at);
    return 0;
}

static int apply_terms(int pmu, const char *terms, struct event_scale *scale,
                       struct perf_event_attr *attr, struct error *error)
{
    for (struct cursor in = cursor_over(terms, strlen(terms)); in.left;)
        TRY(apply_term(pmu, cursor_until(&in, ','), scale, attr, error));
    return 0;
}

int sysfs_encode(const char *root, const struct sysfs_pmu *pmu, const char *terms,
                 struct perf_event_attr *attr, struct event_scale *scale, struct error *error)
{
    AUTO_CLOSE int directory = open_pmu(root, pmu->name);
    *attr = (struct perf_event_attr){.type = pmu->type};
    return apply_terms(directory, terms, scale, attr, error);
}

struct listing {
    event_visitor *visit;
    void *context;
    const char *pmu;
};

static void list_event(void *context, int directory, const char *name)
{
    const struct listing *listing = context;
    AUTO_BUFFER terms = {0};
    if (strchr(name, '.') || file_read_line(directory, name, &terms) < 0)
        return;
    AUTO_FREE char *full = mem_printf("%s/%s/", listing->pmu, name);
    listing->visit(listing->context, &(struct event_description){full, listing->pmu, terms.at});
}

static void list_pmu(void *context, int root, const char *name)
{
    AUTO_FREE char *path = mem_printf("%s/events", name);
    ((struct listing *)context)->pmu = name;
    directory_each(root, path, list_event, context);
}

void sysfs_each_event(const char *root, event_visitor *visit, void *context)
{
    directory_each(AT_FDCWD, root, list_pmu, &(struct listing){visit, context, NULL});
}
