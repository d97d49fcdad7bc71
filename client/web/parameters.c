/* From a query string to a call. A parameter that is not known is an error, never ignored. */
#include <event2/http.h>
#include <json-c/json_tokener.h>
#include <strings.h>

#include "base/clock.h"
#include "base/text.h"
#include "web/route.h"
#include "json/reply.h"

enum { MOST_SECONDS = 600 };
static const int64_t storing_delay = 2 * SECOND;

enum parameter {
    RECORDING,
    EVENT,
    SINCE,
    UNTIL,
    PID,
    TID,
    UNDER,
    CPU,
    COMM,
    CGROUP,
    SERVICE,
    UNIT,
    CONTAINER,
    EXE,
    LABEL,
    FOCUS,
    NO_KERNEL,
    NO_SUMS,
    FRAMES,
    BASE_RECORDING,
    BASE_SINCE,
    BASE_UNTIL,
    BY,
    LIMIT,
    STEP,
    INVERTED,
    THREADS,
    CALLERS,
    SQL,
    SECONDS,
    WAITERS,
    EXACT,
    OVERLAP,
    FORMS,
    PARAMETERS
};
_Static_assert(PARAMETERS <= 64, "each needs a bit in `given`");

static const struct {
    const char *name;
    unsigned group;
} parameters[PARAMETERS] = {
    [RECORDING] = {"recording", TAKES_FILTER},
    [EVENT] = {"event", TAKES_FILTER},
    [SINCE] = {"since", TAKES_FILTER},
    [UNTIL] = {"until", TAKES_FILTER},
    [PID] = {"pid", TAKES_FILTER},
    [TID] = {"tid", TAKES_FILTER},
    [UNDER] = {"under", TAKES_FILTER},
    [CPU] = {"cpu", TAKES_FILTER},
    [COMM] = {"comm", TAKES_FILTER},
    [CGROUP] = {"cgroup", TAKES_FILTER},
    [SERVICE] = {"service", TAKES_FILTER},
    [UNIT] = {"unit", TAKES_FILTER},
    [CONTAINER] = {"container", TAKES_FILTER},
    [EXE] = {"exe", TAKES_FILTER},
    [LABEL] = {"label", TAKES_FILTER | TAKES_LABEL},
    [FOCUS] = {"focus", TAKES_FILTER},
    [NO_KERNEL] = {"no_kernel", TAKES_FILTER},
    [NO_SUMS] = {"no_sums", TAKES_FILTER},
    [WAITERS] = {"waiters", TAKES_WAITERS},
    [EXACT] = {"exact", TAKES_FILTER},
    [OVERLAP] = {"overlap", TAKES_OVERLAP},
    [FORMS] = {"forms", TAKES_LIMIT},
    [FRAMES] = {"frames", TAKES_FILTER},
    [BASE_RECORDING] = {"base_recording", TAKES_BASE},
    [BASE_SINCE] = {"base_since", TAKES_BASE},
    [BASE_UNTIL] = {"base_until", TAKES_BASE},
    [BY] = {"by", TAKES_BY},
    [LIMIT] = {"limit", TAKES_LIMIT},
    [STEP] = {"step", TAKES_STEP},
    [INVERTED] = {"inverted", TAKES_TREE},
    [THREADS] = {"threads", TAKES_TREE},
    [CALLERS] = {"callers", TAKES_TREE},
    [SQL] = {"sql", TAKES_SQL},
    [SECONDS] = {"seconds", TAKES_SECONDS},
};

static bool is_number(const char *text)
{
    return !text[strspn(text, "0123456789.")];
}

static int set_time(const char *name, char *text, struct time_bound *bound, struct error *error)
{
    if (*text == ' ') /* which is what a + in a URL stands for */
        *text = '+';
    if (!is_number(text))
        return units_parse_bound(name, text, bound, error);
    AUTO_FREE char *span = mem_printf("%sms", text);
    bound->ns = 1; /* 0 would be no bound */
    if (strtod(text, NULL) != 0 && units_parse_duration(name, span, &bound->ns, error) < 0)
        return fail(error, EINVAL,
                    "a number for %s is Unix milliseconds, and %.40s is none" CURE
                    "write seconds as @%.10s",
                    name, text, text);
    return 0;
}

static int add_label(struct call *call, char *text, struct error *error)
{
    if (*text == '=' || !strchr(text, '='))
        return fail(error, EINVAL, "label wants KEY=VALUE, not '%.40s'", text);
    vec_add(&call->labels, text);
    return 0;
}

static int set_step(struct call *call, const char *text, struct error *error)
{
    AUTO_FREE char *span = mem_printf("%s%s", text, is_number(text) ? "ms" : "");
    call->step_ns = -1;
    return strcasecmp(text, "auto") == 0
               ? 0
               : units_parse_duration("step", span, &call->step_ns, error);
}

static int set_switch(const char *name, const char *text, bool *value, struct error *error)
{
    int place = units_choose(name, text, "0|1|false|true|no|yes", error);
    *value = place % 2;
    return MIN(place, 0);
}

static int set_frames(Pmcd__Filter *filter, const char *text, struct error *error)
{
    int place = units_choose("frames", text, FILTER_FRAMES "|auto", error);
    filter->frames = PMCD__FILTER__FRAMES__FRAMES_APP + place;
    return MIN(place, 0);
}

static int set_exact(struct call *call, char *text, struct error *error)
{
    static const Pmcd__Report__By keys[] = {PMCD__REPORT__BY__COMM,      PMCD__REPORT__BY__CGROUP,
                                            PMCD__REPORT__BY__SERVICE,   PMCD__REPORT__BY__UNIT,
                                            PMCD__REPORT__BY__CONTAINER, PMCD__REPORT__BY__EXE};
    for (const char *word; (word = strsep(&text, ","));) {
        int place = units_choose("exact", word, "comm|cgroup|service|unit|container|exe", error);
        TRY(place);
        vec_add(&call->exact, keys[place]);
    }
    return 0;
}

static int set_seconds(struct call *call, const char *text, struct error *error)
{
    uint64_t seconds;
    TRY(units_parse_number("seconds", text, 1, MOST_SECONDS, &seconds, error));
    call->seconds_ns = (int64_t)seconds * SECOND;
    call->sleep_ns = call->seconds_ns + storing_delay;
    return 0;
}

static int apply(struct call *call, enum parameter parameter, char *text, struct error *error)
{
    const char *name = parameters[parameter].name;
    Pmcd__Filter *filter = &call->filter;
    /* clang-format off */
    switch (parameter) {
    case SINCE:          return set_time(name, text, &call->since, error);
    case UNTIL:          return set_time(name, text, &call->until, error);
    case BASE_SINCE:     return set_time(name, text, &call->base_since, error);
    case BASE_UNTIL:     return set_time(name, text, &call->base_until, error);
    case PID:            return units_parse_list(name, text, INT32_MAX, &call->pids, error);
    case TID:            return units_parse_list(name, text, INT32_MAX, &call->tids, error);
    case UNDER:          return units_parse_list(name, text, INT32_MAX, &call->under, error);
    case CPU:            return units_parse_list(name, text, UINT16_MAX, &call->cpus, error);
    case LIMIT:          return units_parse_number(name, text, 0, INT32_MAX, (uint64_t *)&call->limit, error);
    case FRAMES:         return set_frames(filter, text, error);
    case STEP:           return set_step(call, text, error);
    case INVERTED:       return set_switch(name, text, &call->is_inverted, error);
    case THREADS:        return set_switch(name, text, &call->by_thread, error);
    case SECONDS:        return set_seconds(call, text, error);
    case LABEL:          return add_label(call, text, error);
    case NO_KERNEL:      return set_switch(name, text, &call->has_no_kernel, error);
    case NO_SUMS:        return set_switch(name, text, &call->has_no_sums, error);
    case WAITERS:        return set_switch(name, text, &call->by_waiter, error);
    case EXACT:          return set_exact(call, text, error);
    case OVERLAP:        return set_switch(name, text, &call->overlap, error);
    case FORMS:          return set_switch(name, text, &call->with_forms, error);
    case SERVICE:        filter->service = wire_bytes(text); return 0;
    case UNIT:           filter->unit = wire_bytes(text); return 0;
    case CONTAINER:      filter->container = wire_bytes(text); return 0;
    case EXE:            filter->exe = wire_bytes(text); return 0;
    case FOCUS:          filter->focus = wire_bytes(text); return 0;
    case RECORDING:      filter->recording = text; return 0;
    case EVENT:          filter->event = text; return 0;
    case COMM:           filter->comm = wire_bytes(text); return 0;
    case CGROUP:         filter->cgroup = wire_bytes(text); return 0;
    case BASE_RECORDING: call->base_recording = text; return 0;
    case BY:             call->by = text; return 0;
    case CALLERS:        call->callers = text; return 0;
    default:             call->sql = text; return 0;
    }
    /* clang-format on */
}

static int take(struct call *call, const char *name, char *value, struct error *error)
{
    AUTO_BUFFER known = {0};
    for (int i = 0; i < PARAMETERS; i++) {
        if (!(parameters[i].group & call->route->parameters))
            continue;
        buffer_printf(&known, "%s%s", known.len ? ", " : "", parameters[i].name);
        if (strcmp(name, parameters[i].name) != 0)
            continue;
        if (call->given & UINT64_C(1) << i && i != LABEL)
            return fail(error, EINVAL,
                        "%s is given twice" CURE "give it once, and a list with commas", name);
        call->given |= UINT64_C(1) << i;
        /* A dashboard sends its unset variables as empty. */
        return *value ? apply(call, i, value, error) : 0;
    }
    return fail(error, EINVAL, "%s has no parameter '%.40s'" CURE "it takes %s", call->route->path,
                name, known.at ?: "none");
}

static int take_all(struct call *call, const char *query, struct error *error)
{
    AUTO_FREE char *copy = mem_strdup(query);
    for (char *rest = copy, *pair; (pair = strsep(&rest, "&"));) {
        if (!*pair)
            continue;
        const char *name = strsep(&pair, "=");
        size_t size = 0;
        char *value = evhttp_uridecode(pair ?: "", true, &size);
        vec_add(&call->texts, value);
        if (!value || strlen(value) != size)
            return fail(error, EINVAL, "%.40s has a NUL in it" CURE "leave that out", name);
        TRY(take(call, name, value, error));
    }
    return 0;
}

/* Tools send any of these under any content type, so it goes by how the body begins. */
static int take_body(struct call *call, const char *body, struct error *error)
{
    if (text_starts(body, "sql="))
        return take_all(call, body, error);
    body += text_starts(body, "\xef\xbb\xbf") ? 3 : 0;
    CLEANUP(json_object_putp) json_object *object = NULL;
    if (body[strspn(body, " \t\r\n")] == '{' &&
        !(body = json_object_get_string(
              json_object_object_get(object = json_tokener_parse(body), "sql"))))
        return fail(error, EINVAL, "a JSON body must be {\"sql\": \"SELECT ...\"}");
    vec_add(&call->texts, call->sql = mem_strdup(body));
    return 0;
}

void call_free(struct call *call)
{
    vec_each(text, &call->texts)
        free(*text);
    vec_free(&call->texts);
    vec_free(&call->labels);
    vec_free(&call->exact);
    vec_free(&call->pids);
    vec_free(&call->tids);
    vec_free(&call->under);
    vec_free(&call->cpus);
    free(call);
}
DEFINE_CLEANUP(struct call *, call_free)

int call_parse(const struct route *route, const char *query, const char *body, struct call **call,
               struct error *error)
{
    CLEANUP(call_freep) struct call *made = NEW(struct call);
    *made = (struct call){route, .filter = PMCD__FILTER__INIT, .limit = -1, .by_thread = true};
    TRY(take_all(made, query, error));
    if (body && (route->parameters & TAKES_SQL))
        TRY(take_body(made, body, error));
    if ((route->parameters & TAKES_SQL) && !made->sql)
        return fail(error, EINVAL, "give a statement as sql=, or as the body of a POST");
    if (made->seconds_ns && (made->since.ns || made->until.ns))
        return fail(error, EINVAL,
                    "seconds is the time from now on" CURE "give that, or since and until");
    made->filter.no_sums = made->has_no_sums;
    made->filter.no_kernel = made->has_no_kernel;
    units_settle_window(&made->since, &made->until);
    units_settle_window(&made->base_since, &made->base_until);
    WIRE_SET_BOUND(made->filter, since, made->since);
    WIRE_SET_BOUND(made->filter, until, made->until);
    WIRE_LEND(made->filter, labels, made->labels);
    WIRE_LEND(made->filter, exact, made->exact);
    WIRE_LEND(made->filter, pids, made->pids);
    WIRE_LEND(made->filter, tids, made->tids);
    WIRE_LEND(made->filter, under, made->under);
    WIRE_LEND(made->filter, cpus, made->cpus);
    *call = TAKE(made);
    return 0;
}
