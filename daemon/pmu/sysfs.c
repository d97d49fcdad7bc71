#include "pmu/sysfs.h"

#include "base/cursor.h"
#include "base/file.h"
#include "base/scope.h"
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
    struct sysfs_pmu pmu = {.type = strtoul(type.at, NULL, 10)};
    struct error ignored;
    pmu.is_core = read_entry(root, name, "cpus", &cpus);
    if (pmu.is_core || read_entry(root, name, "cpumask", &cpus))
        units_parse_list(name, cpus.at, UINT16_MAX, &pmu.cpus, &ignored);
    vec_add((sysfs_pmu_list *)context, pmu);
}

void sysfs_read_pmus(const char *root, sysfs_pmu_list *pmus)
{
    directory_each(AT_FDCWD, root, add_pmu, pmus);
}

void sysfs_free_pmus(sysfs_pmu_list *pmus)
{
    vec_each(pmu, pmus)
        vec_free(&pmu->cpus);
    vec_free(pmus);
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

static int apply_terms(int pmu, const char *terms, bool allow_names, struct perf_event_attr *attr,
                       struct error *error);

static int apply_term(int pmu, struct cursor term, bool allow_names, struct perf_event_attr *attr,
                      struct error *error)
{
    cursor_skip_blanks(&term);
    struct cursor key_text = cursor_until(&term, '=');
    AUTO_FREE char *key = mem_strndup((const char *)key_text.at, key_text.left);
    AUTO_BUFFER text = {0};
    if (!term.left && allow_names && read_entry(pmu, "events", key, &text))
        return apply_terms(pmu, text.at, false, attr, error);
    if (strcmp(key, "name") == 0 || (!allow_names && cursor_accept(&term, "?")))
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
        return fail(error, EINVAL,
                    "the PMU has no event or term '%s'" CURE
                    "see its events/ and format/ in " SYSFS_PMUS,
                    key);
    if (!place_bits(text.at, value, attr))
        return fail(error, EINVAL, "the value of '%s' does not fit its bits, %s", key, text.at);
    return 0;
}

static int apply_terms(int pmu, const char *terms, bool allow_names, struct perf_event_attr *attr,
                       struct error *error)
{
    for (struct cursor in = cursor_over(terms, strlen(terms)); in.left;)
        TRY(apply_term(pmu, cursor_until(&in, ','), allow_names, attr, error));
    return 0;
}

int sysfs_encode(const char *root, const char *pmu, const char *terms, struct perf_event_attr *attr,
                 struct error *error)
{
    AUTO_CLOSE int devices = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int directory = directory_open_any_case(devices, pmu);
    AUTO_BUFFER type = {0};
    if (directory < 0 || !read_entry(directory, ".", "type", &type))
        return fail(error, ENOTSUP,
                    "this machine has no PMU '%s'" CURE "those that it has are in " SYSFS_PMUS,
                    pmu);
    *attr = (struct perf_event_attr){.type = strtoul(type.at, NULL, 10)};
    return apply_terms(directory, terms, true, attr, error);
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
    /* NAME.scale and the like are about an event. */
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
