#include "pmu/encode.h"

#include <ctype.h>

#include "base/clock.h"
#include "base/scope.h"
#include "base/text.h"
#include "format/schema.h"
#include "pmu/generic.h"
#include "pmu/perf.h"
#include "pmu/probe_name.h"
#include "pmu/tracepoint.h"

void encode_each_event(const char *sysfs, event_visitor *visit, void *context)
{
    generic_each_event(visit, context);
    pfm_each_event(visit, context);
    sysfs_each_event(sysfs, visit, context);
    tracepoint_each_event(visit, context);
}

struct suggestion {
    const char *typed;
    char name[EVENT_LONGEST_NAME];
    size_t distance;
};

static void consider(void *context, const struct event_description *event)
{
    struct suggestion *best = context;
    size_t distance = text_distance(best->typed, event->name);
    if (distance < best->distance && text_is_near(best->typed, event->name)) {
        best->distance = distance;
        text_copy(best->name, sizeof(best->name), event->name);
    }
}

static int explain_unknown(const char *name, const char *sysfs, struct error *error)
{
    struct suggestion best = {.typed = name, .distance = SIZE_MAX};
    encode_each_event(sysfs, consider, &best);
    if (!*best.name)
        return fail_as(error, ERROR_UNKNOWN_EVENT, EINVAL,
                       "unknown event '%s'" CURE "'pmcctl events' lists all", name);
    return fail_as(error, ERROR_UNKNOWN_EVENT, EINVAL,
                   "unknown event '%s'" CURE "the nearest is '%s', and 'pmcctl events' lists all",
                   name, best.name);
}

bool encode_is_modifiers(const char *text)
{
    return text[strspn(text, EVENT_MODIFIERS)] == '\0';
}

void encode_modifiers(struct pmu_event *event, const char *letters)
{
    enum { MOST_PRECISE = 3 };
    bool has_modes = strpbrk(letters, "ukhUK"), has_guests = strpbrk(letters, "GH");
    event->chose_modes |= has_modes;
    event->chose_guests |= has_guests;
    event->lowers_precision |= strchr(letters, 'P') != NULL;
    event->skips_idle |= strchr(letters, 'I') != NULL;
    event->is_weak |= strchr(letters, 'W') != NULL;
    vec_each(variant, &event->variants) {
        struct perf_event_attr *attr = &variant->attr;
        if (has_modes) {
            attr->exclude_user = !strpbrk(letters, "uU");
            attr->exclude_kernel = !strpbrk(letters, "kK");
            attr->exclude_hv = !strchr(letters, 'h');
        }
        if (has_guests) {
            attr->exclude_guest = !strchr(letters, 'G');
            attr->exclude_host = !strchr(letters, 'H');
        }
        for (const char *letter = letters; *letter; letter++) {
            attr->precise_ip += *letter == 'p' && attr->precise_ip < MOST_PRECISE;
            attr->pinned |= *letter == 'D' && !event->follows_leader;
            attr->exclusive |= *letter == 'e' && !event->follows_leader;
        }
        attr->precise_ip = event->lowers_precision ? MOST_PRECISE : attr->precise_ip;
        event->is_precise = attr->precise_ip && pmu_event_uses_pmu(event);
    }
}

struct encoder {
    struct pmu_event *event;
    const char *sysfs;
    sysfs_pmu_list pmus;
    size_t kinds_of_core;
    struct buffer letters; /* the event's modifiers */
    struct error *error;
};

/* `pmu` may be NULL. */
static void add_variant(struct encoder *encoder, struct perf_event_attr attr,
                        const struct sysfs_pmu *pmu)
{
    enum { CODE = 0xff, UMASK_SHIFT = 8, FIRST_METRIC = 0x80 };
    struct pmu_event *event = encoder->event;
    bool is_core = pmu ? pmu->is_core
                       : attr.type == PERF_TYPE_HARDWARE || attr.type == PERF_TYPE_HW_CACHE ||
                             attr.type == PERF_TYPE_RAW;
    attr.exclude_guest = is_core && !attr.exclude_host;
    struct event_variant variant = {.attr = attr};
    if (pmu && pmu->cpus.len && (!is_core || encoder->kinds_of_core > 1)) {
        variant.pmu = pmu->type;
        vec_each(cpu, &pmu->cpus)
            vec_add(&variant.cpus, *cpu);
        event->is_uncore = !is_core;
        event->is_on_some_cores = is_core && event->variants.len + 1 < encoder->kinds_of_core;
    }
    event->needs_slots |= pmu && attr.type == pmu->type && !(attr.config & CODE) &&
                          (attr.config >> UMASK_SHIFT & CODE) >= FIRST_METRIC &&
                          sysfs_has_event(encoder->sysfs, pmu->name, "slots");
    vec_add(&event->variants, variant);
}

/* For an event that did not name its PMU. A raw code is meant for every kind of core. */
static void add_variants(struct encoder *encoder, struct perf_event_attr attr, bool is_raw)
{
    bool is_generic = attr.type == PERF_TYPE_HARDWARE || attr.type == PERF_TYPE_HW_CACHE;
    vec_each(pmu, &encoder->pmus) {
        struct perf_event_attr own = attr;
        bool is_kind = pmu->is_core && pmu->cpus.len && encoder->kinds_of_core > 1;
        if (is_kind && is_generic)
            own.config |= (uint64_t)pmu->type << PERF_PMU_TYPE_SHIFT;
        else if (is_kind && is_raw)
            own.type = pmu->type;
        else if (pmu->type != attr.type)
            continue;
        add_variant(encoder, own, pmu);
    }
    if (!encoder->event->variants.len)
        add_variant(encoder, attr, NULL);
}

static int add_terms(struct encoder *encoder, const struct sysfs_pmu *pmu, const char *terms)
{
    struct perf_event_attr attr;
    if (sysfs_encode(encoder->sysfs, pmu, terms, &attr, &encoder->event->scale, encoder->error) < 0)
        return error_prefix(encoder->error, "event '%s': ", encoder->event->name);
    add_variant(encoder, attr, pmu);
    return 0;
}

/* The length of "uncore_imc" in "uncore_imc_3". */
static size_t stem_length(const char *pmu)
{
    const char *last = strrchr(pmu, '_');
    bool is_numbered = last && last[1] && !last[1 + strspn(last + 1, "0123456789")];
    return is_numbered ? (size_t)(last - pmu) : strlen(pmu);
}

/* As for perf, a name may leave out "uncore_", and without a number it means all the units. */
static bool is_called(const char *pmu, const char *name)
{
    if (text_starts(pmu, "uncore_") && strncasecmp(name, "uncore_", strlen("uncore_")) != 0)
        pmu += strlen("uncore_");
    return strcasecmp(pmu, name) == 0 ||
           (strlen(name) == stem_length(pmu) && strncasecmp(pmu, name, strlen(name)) == 0);
}

static int encode_with_pmu(struct encoder *encoder)
{
    const struct pmu_event *event = encoder->event;
    AUTO_FREE char *name = mem_strdup(event->name);
    char *terms = strchr(name, '/'), *letters = strrchr(name, '/');
    if (!terms || terms == letters || !encode_is_modifiers(letters + 1 + (letters[1] == ':')))
        return fail(
            encoder->error, EINVAL,
            "cannot read the event '%s'" CURE
            "write it as pmu/term=value,.../ and then any of the modifiers " EVENT_MODIFIERS,
            event->name);
    *terms++ = *letters++ = '\0';
    buffer_add_text(&encoder->letters, letters);
    vec_each(pmu, &encoder->pmus)
        if (is_called(pmu->name, name))
            TRY(add_terms(encoder, pmu, terms));
    if (!event->variants.len)
        return fail(encoder->error, ENOTSUP,
                    "event '%s': this machine has no PMU '%s'" CURE
                    "those that it has are in " SYSFS_PMUS,
                    event->name, name);
    return 0;
}

/* These return whether they know the name, or a failure. */
static int try_sysfs_name(struct encoder *encoder, const char *name)
{
    const struct sysfs_pmu *first = NULL;
    vec_each(pmu, &encoder->pmus) {
        if (!sysfs_has_event(encoder->sysfs, pmu->name, name))
            continue;
        first = first ?: pmu;
        size_t stem = stem_length(first->name);
        if (!(first->is_core && pmu->is_core) &&
            (stem_length(pmu->name) != stem || strncmp(pmu->name, first->name, stem) != 0))
            return fail(encoder->error, EINVAL,
                        "both %s and %s have an event '%s'" CURE "write it as %.*s/%s/",
                        first->name, pmu->name, name, (int)stem, first->name, name);
        TRY(add_terms(encoder, pmu, name));
    }
    return first != NULL;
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

/*
 * libpfm4 ignores letter case, and would take :G, :H and :I for modifiers of its own. So it sees
 * none of perf's, except where one is a mask of this event, or :e, which to it is edge detection.
 */
static int try_native(struct encoder *encoder)
{
    struct pmu_event *event = encoder->event;
    const char *prefix = strstr(event->name, "::"), *start = prefix ? prefix + 2 : event->name;
    AUTO_FREE char *stem = mem_strndup(event->name, start - event->name + strcspn(start, ":")),
                   *parts = mem_strdup(event->name + strlen(stem));
    AUTO_BUFFER own = {0};
    AUTO_BUFFER letters = {0};
    buffer_add_text(&own, stem);
    for (char *rest = *parts ? parts + 1 : NULL, *part; (part = strsep(&rest, ":"));) {
        if (*part && encode_is_modifiers(part) && strcmp(part, "e") != 0 &&
            !pfm_has_mask(stem, part))
            buffer_add_text(&letters, part);
        else
            buffer_printf(&own, ":%s", part);
    }
    struct perf_event_attr attr;
    const char *reason;
    int result = pfm_encode(own.at, &attr, &reason);
    if (result == -EINVAL)
        return fail(encoder->error, EINVAL,
                    "event '%s': %s" CURE
                    "'pmcctl events' lists the masks, and the modifiers are " EVENT_MODIFIERS,
                    event->name, reason);
    if (result < 0)
        return false;
    event->chose_modes = attr.exclude_user || attr.exclude_kernel;
    event->chose_guests = attr.exclude_host;
    add_variants(encoder, attr, false);
    buffer_truncate(&encoder->letters, 0);
    buffer_add_text(&encoder->letters, buffer_text(&letters));
    return true;
}

static int try_tracepoint(struct encoder *encoder, const char *name)
{
    if (!strchr(name, ':') || strstr(name, "::"))
        return false;
    AUTO_FREE char *system = mem_strndup(name, strcspn(name, ":"));
    struct perf_event_attr attr = {0};
    int result = tracepoint_encode(system, name + strlen(system) + 1, &attr);
    if (result == -EACCES)
        return fail(encoder->error, EACCES,
                    "cannot look up '%s' as a tracepoint" CURE
                    "run pmcd as root, and 'mount -t tracefs nodev /sys/kernel/tracing'",
                    name);
    if (result >= 0)
        add_variant(encoder, attr, NULL);
    return result >= 0;
}

static int encode_by_name(struct encoder *encoder)
{
    struct pmu_event *event = encoder->event;
    AUTO_FREE char *stem = mem_strdup(event->name);
    char *colon = strrchr(stem, ':');
    const char *letters = "";
    if (colon && colon[1] && encode_is_modifiers(colon + 1)) {
        *colon = '\0';
        letters = colon + 1;
    }
    buffer_add_text(&encoder->letters, letters);

    struct perf_event_attr attr = {0};
    const char *usual = generic_encode(stem, &attr);
    if (usual) {
        free(event->name);
        event->name = mem_printf("%s%s%s", usual, *letters ? ":" : "", letters);
    }
    if (usual || encode_raw(stem, &attr)) {
        add_variants(encoder, attr, !usual);
        return 0;
    }
    int is_known = try_native(encoder) ?: try_sysfs_name(encoder, stem) ?: try_tracepoint(encoder, stem);
    if (!is_known && event->is_optional) /* which needs no suggestion */
        return fail_as(encoder->error, ERROR_UNKNOWN_EVENT, EINVAL, "unknown event '%s'", stem);
    return is_known ? MIN(is_known, 0) : explain_unknown(stem, encoder->sysfs, encoder->error);
}

void encode_traced(struct pmu_event *event, enum event_kind kind)
{
    event->kind = kind;
    vec_add(&event->variants, {perf_dummy()});
}

/* Returns whether it is one of pmcd's own events, or a failure. */
static int try_own_name(struct pmu_event *event, struct error *error)
{
    struct probe_name probe;
    if (probe_name_is(event->name)) {
        TRY(probe_name_parse(event->name, &probe, error));
        encode_traced(event, EVENT_PROBE);
    } else if (text_equal(event->name, SCHEMA_SYSCALL)) {
        encode_traced(event, EVENT_SYSCALL);
    } else if (text_equal(event->name, SCHEMA_ALLOC)) {
        encode_traced(event, EVENT_ALLOC);
    } else if (text_equal(event->name, SCHEMA_STACKS)) {
        event->kind = EVENT_STACKS;
        vec_add(&event->variants, {{.type = PERF_TYPE_SOFTWARE,
                                    .config = PERF_COUNT_SW_CPU_CLOCK,
                                    .sample_period = MILLISECOND}});
    }
    return event->variants.len > 0;
}

int encode_event(struct pmu_event *event, const char *sysfs, struct error *error)
{
    struct encoder encoder = {event, sysfs, .error = error};
    if (event->is_off_cpu) {
        memcpy(event->name, SCHEMA_OFF_CPU, sizeof(SCHEMA_OFF_CPU));
        add_variant(&encoder,
                    (struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                             .config = PERF_COUNT_SW_CONTEXT_SWITCHES,
                                             .sample_period = 1,
                                             .context_switch = 1},
                    NULL);
        return 0;
    }
    int is_own = try_own_name(event, error);
    if (is_own)
        return MIN(is_own, 0);
    sysfs_read_pmus(sysfs, &encoder.pmus);
    vec_each(pmu, &encoder.pmus)
        encoder.kinds_of_core += pmu->is_core && pmu->cpus.len;
    int result = (strchr(event->name, '/') ? encode_with_pmu : encode_by_name)(&encoder);
    if (result == 0)
        encode_modifiers(event, buffer_text(&encoder.letters));
    sysfs_free_pmus(&encoder.pmus);
    buffer_free(&encoder.letters);
    return result;
}
