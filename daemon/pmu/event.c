#include "pmu/event.h"

#include <ctype.h>

#include "base/scope.h"
#include "base/text.h"
#include "format/schema.h"
#include "pmu/encode.h"
#include "pmu/probe_name.h"
#include "pmu/tracepoint.h"

struct parser {
    const char *sysfs;
    pmu_event_list *events;
    event_names *missing; /* NULL unless they are optional */
    struct error *error;
};

static bool is_listed(const struct parser *parser, const char *name)
{
    vec_each(other, parser->events)
        if (strcmp(other->name, name) == 0)
            return true;
    for (size_t i = 0; parser->missing && i < parser->missing->len; i++)
        if (strcmp(parser->missing->at[i], name) == 0)
            return true;
    return false;
}

static int add_event(const struct parser *parser, const char *text, size_t length,
                     const char *group_letters, bool follows_leader)
{
    for (; length && isspace((unsigned char)*text); length--)
        text++;
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    CLEANUP(pmu_event_release)
    struct pmu_event event = {.name = mem_strndup(text, length),
                              .follows_leader = follows_leader,
                              .is_optional = parser->missing,
                              .is_weak = parser->missing};
    if (!length || length >= EVENT_LONGEST_NAME || !text_is_clean(event.name) ||
        strpbrk(event.name, "{}"))
        return fail(parser->error, EINVAL,
                    "cannot read the events" CURE
                    "write them as a,b or {a,b}, with names from 'pmcctl events'");
    if (parser->events->len + (parser->missing ? parser->missing->len : 0) >= MAX_CHANNELS)
        return fail(parser->error, EINVAL,
                    "a recording takes at most %d events" CURE "start another for the rest",
                    MAX_CHANNELS);

    event.is_off_cpu = strcasecmp(event.name, SCHEMA_OFF_CPU) == 0 && !*group_letters;
    int result = encode_event(&event, parser->sysfs, parser->error);
    if (result < 0 &&
        !(parser->missing && (result == -ENOTSUP || parser->error->id == ERROR_UNKNOWN_EVENT)))
        return result;
    if (*group_letters) {
        encode_modifiers(&event, group_letters);
        AUTO_FREE char *plain = event.name;
        event.name = mem_printf("%s:%s", plain, group_letters);
    }
    if (is_listed(parser, event.name))
        return parser->missing ? 0
                               : fail(parser->error, EINVAL,
                                      "the event '%s' is named twice" CURE "drop one", event.name);
    if (result < 0) {
        vec_add(parser->missing, TAKE(event.name));
        return 0;
    }
    pmu_event_put(parser->events, parser->events->len, event);
    event = (struct pmu_event){0};
    return 0;
}

/* The length up to the first comma that is neither in a group nor among a PMU's terms. */
static size_t item_length(const char *text, size_t length)
{
    bool in_group = false, in_terms = false, has_path = probe_name_is(text);
    size_t at = 0;
    for (; at < length && (text[at] != ',' || in_group || in_terms); at++) {
        in_terms ^= text[at] == '/' && !has_path;
        in_group = text[at] == '{' || (in_group && text[at] != '}');
    }
    return at;
}

static int add_group(const struct parser *parser, const char *text, size_t length)
{
    const char *close = memchr(text, '}', length);
    AUTO_FREE char *suffix = close ? mem_strndup(close + 1, text + length - close - 1) : NULL;
    if (!suffix || (*suffix && (*suffix != ':' || !encode_is_modifiers(suffix + 1))))
        return fail(parser->error, EINVAL,
                    "cannot read the group '%.*s'" CURE "write it as {a,b} or {a,b}:u",
                    (int)MIN(length, EVENT_LONGEST_NAME), text);
    size_t first = parser->events->len;
    for (const char *at = text + 1; at <= close;) {
        size_t member = item_length(at, close - at);
        TRY(add_event(parser, at, member, suffix + (*suffix != '\0'), parser->events->len > first));
        at += member + 1;
    }
    return 0;
}

struct expansion {
    const char *glob;
    event_names names;
};

static void expand(void *context, const struct event_description *event)
{
    struct expansion *expansion = context;
    if (text_matches(expansion->glob, event->name))
        vec_add(&expansion->names, mem_strdup(event->name));
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static int add_matches(const struct parser *parser, const char *glob)
{
    struct expansion found = {glob};
    tracepoint_each_event(expand, &found);
    vec_sort(&found.names, compare_names);
    int result = 0;
    if (!found.names.len)
        result = fail_as(
            parser->error, ERROR_UNKNOWN_EVENT, EINVAL,
            "no tracepoint matches '%.200s'" CURE "'pmcctl events tracepoint' lists all", glob);
    else if (parser->events->len + found.names.len > MAX_CHANNELS)
        result =
            fail_as(parser->error, ERROR_UNKNOWN_EVENT, EINVAL,
                    "'%.200s' matches %zu tracepoints, and a recording takes at most %d events" CURE
                    "narrow it",
                    glob, found.names.len, MAX_CHANNELS);
    vec_each(name, &found.names) {
        if (result == 0 && !is_listed(parser, *name))
            result = add_event(parser, *name, strlen(*name), "", false);
        free(*name);
    }
    vec_free(&found.names);
    return result;
}

static int add_item(const struct parser *parser, const char *text, size_t length)
{
    AUTO_FREE char *item = mem_strndup(text, length);
    if (*item == '{')
        return add_group(parser, text, length);
    bool is_glob = strchr(item, ':') && strpbrk(item, "*?[") && !probe_name_is(item);
    return is_glob ? add_matches(parser, item) : add_event(parser, text, length, "", false);
}

int pmu_event_parse_optional(const char *text, const char *sysfs, pmu_event_list *events,
                             event_names *missing, struct error *error)
{
    struct parser parser = {sysfs, events, missing, error};
    for (const char *end = text + strlen(text); text <= end;) {
        text += strspn(text, " ");
        size_t length = item_length(text, end - text);
        TRY(add_item(&parser, text, length));
        text += length + 1;
    }
    return 0;
}

int pmu_event_parse(const char *text, const char *sysfs, pmu_event_list *events,
                    struct error *error)
{
    return pmu_event_parse_optional(text, sysfs, events, NULL, error);
}

void pmu_event_release(struct pmu_event *event)
{
    vec_each(variant, &event->variants)
        vec_free(&variant->cpus);
    vec_free(&event->variants);
    vec_free(&event->fields);
    free(TAKE(event->name));
}

void pmu_event_list_free(pmu_event_list *events)
{
    vec_each(event, events)
        pmu_event_release(event);
    vec_free(events);
}

size_t pmu_event_group_size(const pmu_event_list *events, size_t first)
{
    size_t count = 1;
    while (first + count < events->len && events->at[first + count].follows_leader)
        count++;
    return count;
}

static void mark_groups(pmu_event_list *events)
{
    vec_each(event, events)
        event->is_grouped =
            event->follows_leader || (event < vec_last(events) && event[1].follows_leader);
}

struct pmu_event pmu_event_take(pmu_event_list *events, size_t index)
{
    struct pmu_event *place = &events->at[index], event = *place;
    memmove(place, place + 1, (--events->len - index) * sizeof(*place));
    if (index < events->len)
        place->follows_leader &= event.follows_leader;
    mark_groups(events);
    return event;
}

void pmu_event_put(pmu_event_list *events, size_t index, struct pmu_event event)
{
    vec_reserve(events, events->len + 1);
    memmove(events->at + index + 1, events->at + index, (events->len++ - index) * sizeof(event));
    events->at[index] = event;
    mark_groups(events);
}

void pmu_event_split_group(pmu_event_list *events, size_t first)
{
    size_t end = first + pmu_event_group_size(events, first);
    for (size_t at = first + 1; at < end;) {
        if (events->at[at].follows_leader && !events->at[at].needs_slots) {
            struct pmu_event event = pmu_event_take(events, at);
            event.follows_leader = false;
            pmu_event_put(events, end - 1, event);
        } else {
            at++;
        }
    }
}

void pmu_event_group_pmus(const struct pmu_event *first, size_t count, int cpu, id_list *pmus)
{
    for (const struct pmu_event *event = first; event < first + count; event++)
        vec_each(variant, &event->variants)
            if (variant->pmu && (cpu < 0 || id_list_has(&variant->cpus, cpu)))
                vec_add(pmus, variant->pmu);
    if (!pmus->len)
        vec_add(pmus, 0);
    id_list_sort(pmus);
}

struct event_variant *pmu_event_on_pmu(const struct pmu_event *event, uint32_t pmu)
{
    vec_each(variant, &event->variants)
        if (!variant->pmu || variant->pmu == pmu)
            return variant;
    return NULL;
}

size_t pmu_event_units_on_cpu(const struct pmu_event *event, int cpu)
{
    size_t count = 0;
    vec_each(variant, &event->variants)
        count += id_list_has(&variant->cpus, cpu);
    return MAX(count, 1);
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
    switch (event->kind) {
    case EVENT_STACKS:
        return "count";
    case EVENT_ALLOC:
    case EVENT_INUSE:
        return "bytes";
    case EVENT_WAKERS:
    case EVENT_SYSCALL:
    case EVENT_FREED:
        return "nanoseconds";
    default:
        return pmu_event_is_clock(event) || event->is_off_cpu ? "nanoseconds" : "count";
    }
}
