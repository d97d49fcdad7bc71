#include "pmu/event.h"

#include <ctype.h>

#include "base/scope.h"
#include "base/text.h"
#include "format/schema.h"
#include "pmu/generic.h"
#include "pmu/sysfs.h"
#include "pmu/tracepoint.h"

enum { LONGEST_NAME = 256 };
static const char modifier_letters[] = "ukhUKpIGHDe";

void pmu_event_each(const char *sysfs, event_visitor *visit, void *context)
{
    generic_each_event(visit, context);
    pfm_each_event(visit, context);
    sysfs_each_event(sysfs, visit, context);
    tracepoint_each_event(visit, context);
}

struct suggestion {
    const char *typed;
    char name[LONGEST_NAME];
    size_t distance;
};

static void consider(void *context, const struct event_description *event)
{
    struct suggestion *best = context;
    size_t distance = text_distance(best->typed, event->name);
    if (distance < best->distance) {
        best->distance = distance;
        text_copy(best->name, sizeof(best->name), event->name);
    }
}

static int explain_unknown(const char *name, const char *sysfs, struct error *error)
{
    struct suggestion best = {.typed = name, .distance = SIZE_MAX};
    pmu_event_each(sysfs, consider, &best);
    return fail_as(error, ERROR_UNKNOWN_EVENT, EINVAL,
                   "unknown event '%s'" CURE "the nearest is '%s', and 'pmcctl events' lists all",
                   name, best.name);
}

static void apply_modifiers(const char *letters, struct pmu_event *event,
                            struct perf_event_attr *attr)
{
    if (strpbrk(letters, "ukhUK")) {
        event->chose_modes = true;
        attr->exclude_user = !strpbrk(letters, "uU");
        attr->exclude_kernel = !strpbrk(letters, "kK");
        attr->exclude_hv = !strchr(letters, 'h');
    }
    if (strpbrk(letters, "GH")) {
        attr->exclude_guest = !strchr(letters, 'G');
        attr->exclude_host = !strchr(letters, 'H');
    }
    for (; *letters; letters++) {
        attr->precise_ip += *letters == 'p' && attr->precise_ip < 3;
        attr->exclude_idle |= *letters == 'I';
        attr->pinned |= *letters == 'D' && !event->follows_leader;
        attr->exclusive |= *letters == 'e' && !event->follows_leader;
    }
}

static bool is_modifiers(const char *text)
{
    return text[strspn(text, modifier_letters)] == '\0';
}

static bool encode_raw(const char *name, struct perf_event_attr *attr)
{
    const char *digits = name + 1;
    size_t length =
        tolower((unsigned char)*name) == 'r' ? strspn(digits, "0123456789abcdefABCDEF") : 0;
    if (!length || length > 16 || digits[length])
        return false;
    *attr = (struct perf_event_attr){.type = PERF_TYPE_RAW, .config = strtoull(digits, NULL, 16)};
    return true;
}

static int encode_with_pmu(struct pmu_event *event, const char *sysfs, struct perf_event_attr *attr,
                           struct error *error)
{
    AUTO_FREE char *pmu = mem_strdup(event->name);
    char *terms = strchr(pmu, '/'), *letters = strrchr(pmu, '/');
    if (!terms || terms == letters || !is_modifiers(letters + 1 + (letters[1] == ':')))
        return fail(error, EINVAL,
                    "cannot read the event '%s'" CURE
                    "write it as pmu/term=value,.../ and then any of the modifiers %s",
                    event->name, modifier_letters);
    *terms++ = *letters++ = '\0';
    if (sysfs_encode(sysfs, pmu, terms, attr, error) < 0)
        return error_prefix(error, "event '%s': ", event->name);
    apply_modifiers(letters, event, attr);
    return 0;
}

static int encode_by_name(struct pmu_event *event, const char *sysfs, struct perf_event_attr *attr,
                          struct error *error)
{
    AUTO_FREE char *stem = mem_strdup(event->name);
    char *colon = strrchr(stem, ':');
    const char *letters = "", *reason = NULL;
    if (colon && colon[1] && is_modifiers(colon + 1)) {
        *colon = '\0';
        letters = colon + 1;
    }

    const char *usual = generic_encode(stem, attr);
    if (usual) {
        free(event->name);
        event->name = mem_printf("%s%s%s", usual, *letters ? ":" : "", letters);
    } else if (!encode_raw(stem, attr)) {
        /* Some of perf's modifiers are also libpfm4's masks, so libpfm4 sees the whole name first.
         */
        if (pfm_encode(event->name, attr, &reason) == 0) {
            event->chose_modes =
                attr->exclude_user || attr->exclude_kernel || strpbrk(letters, "kK");
            return 0;
        }
        int result = pfm_encode(stem, attr, &reason);
        if (result == -EINVAL)
            return fail(error, EINVAL,
                        "event '%s': %s" CURE
                        "'pmcctl events' lists the masks, and the modifiers are %s",
                        event->name, reason, modifier_letters);
        AUTO_FREE char *system = mem_strndup(stem, strcspn(stem, ":"));
        if (result < 0 && strchr(stem, ':') && !strstr(stem, "::"))
            result = tracepoint_encode(system, stem + strlen(system) + 1, attr);
        if (result == -EACCES)
            return fail(error, EACCES,
                        "cannot look up '%s' as a tracepoint" CURE
                        "run pmcd as root, and 'mount -t tracefs nodev /sys/kernel/tracing'",
                        stem);
        if (result < 0)
            return explain_unknown(stem, sysfs, error);
    }
    apply_modifiers(letters, event, attr);
    return 0;
}

static void add_variant(struct pmu_event *event, struct perf_event_attr attr, const id_list *cpus)
{
    struct event_variant variant = {.attr = attr};
    vec_each(cpu, cpus)
        vec_add(&variant.cpus, *cpu);
    vec_add(&event->variants, variant);
}

static void spread_over_pmus(struct pmu_event *event, struct perf_event_attr attr,
                             const char *sysfs)
{
    sysfs_pmu_list pmus = {0};
    sysfs_read_pmus(sysfs, &pmus);
    size_t kinds_of_core = 0;
    vec_each(pmu, &pmus)
        kinds_of_core += pmu->is_core && pmu->cpus.len;

    bool is_generic = attr.type == PERF_TYPE_HARDWARE || attr.type == PERF_TYPE_HW_CACHE;
    vec_each(pmu, &pmus) {
        struct perf_event_attr own = attr;
        if (is_generic && pmu->is_core && pmu->cpus.len && kinds_of_core > 1) {
            own.config |= (uint64_t)pmu->type << PERF_PMU_TYPE_SHIFT;
            add_variant(event, own, &pmu->cpus);
        } else if (!is_generic && pmu->type == attr.type && pmu->cpus.len &&
                   (!pmu->is_core || kinds_of_core > 1)) {
            event->is_uncore = !pmu->is_core;
            add_variant(event, own, &pmu->cpus);
        }
    }
    if (!event->variants.len)
        add_variant(event, attr, &(id_list){0});
    sysfs_free_pmus(&pmus);
}

struct parser {
    const char *sysfs;
    pmu_event_list *events;
    struct error *error;
};

static int add_event(const struct parser *parser, const char *text, size_t length,
                     const char *group_letters, bool follows_leader)
{
    for (; length && isspace((unsigned char)*text); length--)
        text++;
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    CLEANUP(pmu_event_release)
    struct pmu_event event = {.name = mem_strndup(text, length), .follows_leader = follows_leader};
    if (!length || length >= LONGEST_NAME || !text_is_clean(event.name) ||
        strpbrk(event.name, "{}"))
        return fail(parser->error, EINVAL,
                    "cannot read the events" CURE
                    "write them as a,b or {a,b}, with names from 'pmcctl events'");
    if (parser->events->len >= MAX_CHANNELS)
        return fail(parser->error, EINVAL,
                    "a recording takes at most %d events" CURE "start another for the rest",
                    MAX_CHANNELS);

    struct perf_event_attr attr = {0};
    event.is_off_cpu = strcasecmp(event.name, SCHEMA_OFF_CPU) == 0 && !*group_letters;
    if (event.is_off_cpu) {
        memcpy(event.name, SCHEMA_OFF_CPU, sizeof(SCHEMA_OFF_CPU));
        attr = (struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                        .config = PERF_COUNT_SW_CONTEXT_SWITCHES,
                                        .sample_period = 1,
                                        .context_switch = 1};
    } else {
        TRY((strchr(event.name, '/') ? encode_with_pmu : encode_by_name)(&event, parser->sysfs,
                                                                         &attr, parser->error));
    }
    if (*group_letters) {
        apply_modifiers(group_letters, &event, &attr);
        AUTO_FREE char *plain = event.name;
        event.name = mem_printf("%s:%s", plain, group_letters);
    }
    vec_each(other, parser->events)
        if (strcmp(other->name, event.name) == 0)
            return fail(parser->error, EINVAL, "the event '%s' is named twice" CURE "drop one",
                        event.name);
    spread_over_pmus(&event, attr, parser->sysfs);
    if (follows_leader)
        event.is_grouped = vec_last(parser->events)->is_grouped = true;
    vec_add(parser->events, event);
    event = (struct pmu_event){0};
    return 0;
}

/* The length up to the first comma that is neither in a group nor among a PMU's terms. */
static size_t item_length(const char *text, size_t length)
{
    bool in_group = false, in_terms = false;
    size_t at = 0;
    for (; at < length && (text[at] != ',' || in_group || in_terms); at++) {
        in_terms ^= text[at] == '/';
        in_group = text[at] == '{' || (in_group && text[at] != '}');
    }
    return at;
}

static int add_group(const struct parser *parser, const char *text, size_t length)
{
    const char *close = memchr(text, '}', length);
    AUTO_FREE char *suffix = close ? mem_strndup(close + 1, text + length - close - 1) : NULL;
    if (!suffix || (*suffix && (*suffix != ':' || !is_modifiers(suffix + 1))))
        return fail(parser->error, EINVAL,
                    "cannot read the group '%.*s'" CURE "write it as {a,b} or {a,b}:u",
                    (int)MIN(length, LONGEST_NAME), text);
    for (const char *at = text + 1; at <= close;) {
        size_t member = item_length(at, close - at);
        TRY(add_event(parser, at, member, suffix + (*suffix != '\0'), at != text + 1));
        at += member + 1;
    }
    return 0;
}

int pmu_event_parse(const char *text, const char *sysfs, pmu_event_list *events,
                    struct error *error)
{
    struct parser parser = {sysfs, events, error};
    for (const char *end = text + strlen(text); text <= end;) {
        text += strspn(text, " ");
        size_t length = item_length(text, end - text);
        TRY(*text == '{' ? add_group(&parser, text, length)
                         : add_event(&parser, text, length, "", false));
        text += length + 1;
    }
    return 0;
}

void pmu_event_release(struct pmu_event *event)
{
    vec_each(variant, &event->variants)
        vec_free(&variant->cpus);
    vec_free(&event->variants);
    free(TAKE(event->name));
}

void pmu_event_list_free(pmu_event_list *events)
{
    vec_each(event, events)
        pmu_event_release(event);
    vec_free(events);
}

const struct event_variant *pmu_event_on_cpu(const struct pmu_event *event, int cpu)
{
    vec_each(variant, &event->variants)
        if (!variant->cpus.len || id_list_has(&variant->cpus, cpu))
            return variant;
    return NULL;
}

bool pmu_event_is_clock(const struct pmu_event *event)
{
    const struct perf_event_attr *attr = &event->variants.at->attr;
    return attr->type == PERF_TYPE_SOFTWARE &&
           (attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK);
}

bool pmu_event_uses_pmu(const struct pmu_event *event)
{
    uint32_t type = event->variants.at->attr.type;
    return type != PERF_TYPE_SOFTWARE && type != PERF_TYPE_TRACEPOINT;
}

const char *pmu_event_unit(const struct pmu_event *event)
{
    return pmu_event_is_clock(event) || event->is_off_cpu ? "nanoseconds" : "count";
}
