#include "pmcctl/metrics/metrics.h"

#include <fnmatch.h>
#include <math.h>

#include "base/file.h"
#include "base/text.h"
#include "pmcctl/metrics/formula.h"

#define each_set(set)                                                                          \
    for (const struct metric_set *(set) = metric_sets; (set) < metric_sets + metric_set_count; \
         (set)++)

static bool suits_machine(const struct metric_set *set)
{
    enum { LARGEST_FILE = 4 << 20 };
    AUTO_BUFFER text = {0};
    return file_read(AT_FDCWD, set->file, LARGEST_FILE, &text) == 0 &&
           fnmatch(set->glob, buffer_text(&text), 0) == 0;
}

static void add_events(const struct metric_set *set, event_texts *events)
{
    AUTO_BUFFER list = {0};
    for (const char *const *event = set->events; *event; event++)
        buffer_printf(&list, "%s%s", list.len ? "," : "", *event);
    vec_add(events, mem_printf(set->is_one_group ? "{%s}" : "%s", list.at));
}

int metrics_choose_events(const struct options *options, event_texts *events, struct error *error)
{
    static const char *const details[] = {
        "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
        "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-"
        "misses",
        "L1-dcache-prefetches,L1-dcache-prefetch-misses"};
    vec_each(list, &options->metrics) {
        AUTO_FREE char *copy = mem_strdup(*list);
        for (char *rest = copy, *group; (group = strsep(&rest, ","));) {
            TRY(options_choose("-M", group, METRIC_GROUPS, error));
            size_t before = events->len;
            each_set(set)
                if (strcasecmp(set->group, group) == 0 &&
                    (set->file ? suits_machine(set) : events->len == before))
                    add_events(set, events);
        }
    }
    for (size_t i = 0; i < MIN(options->detail, LENGTH(details)); i++)
        vec_add(events, mem_strdup(details[i]));
    return 0;
}

/* What formulas call it: "b" for "pmu/b/" and for "pmu/...,name=b/". To be freed. */
static char *event_label(const char *event)
{
    const char *name = strstr(event, "name="), *terms = strchr(event, '/');
    const char *start = name ? name + strlen("name=") : terms ? terms + 1 : event;
    return mem_strndup(start, strcspn(start, "/"));
}

/* False if the recording did not ask for it. */
static bool find_count(const struct answer *totals, const char *event, double *count)
{
    vec_each(row, &totals->rows) {
        AUTO_FREE char *name = answer_text(totals, *row, "event");
        if (strcmp(name, event) != 0)
            continue;
        *count = answer_value(totals, *row, "value") ? (double)answer_integer(totals, *row, "value")
                                                     : NAN;
        return true;
    }
    return false;
}

static void give_verdict(struct metric_result *result)
{
    enum { NOTABLE = 20, DECISIVE = 50 }; /* percent */
    const struct metric *metrics = result->set->metrics, *largest = NULL;
    double most = 0;
    size_t stalls = 0, known = 0;
    for (size_t i = 0; i < result->count; i++) {
        stalls += metrics[i].bound != NULL;
        known += metrics[i].bound && !isnan(result->values[i]);
        if (metrics[i].bound && result->values[i] > most) {
            largest = &metrics[i];
            most = result->values[i];
        }
    }
    if (largest && most >= (known == stalls ? NOTABLE : DECISIVE))
        snprintf(result->verdict, sizeof(result->verdict), "It is bound by %s.", largest->bound);
    else if (stalls)
        text_copy(result->verdict, sizeof(result->verdict),
                  known == stalls ? "It seldom stalls: to be faster it must run fewer instructions."
                                  : "Too few of these events were counted to say what bounds it.");
}

static bool compute(const struct answer *totals, struct metric_result *result)
{
    const struct metric_set *set = result->set;
    struct formula_value values[METRIC_MOST_EVENTS + METRIC_MOST_FORMULAS];
    char *labels[METRIC_MOST_EVENTS] = {0};
    size_t count = 0;
    for (; set->events[count]; count++)
        if (!find_count(totals, set->events[count], &values[count].value))
            return false;
    for (size_t i = 0; i < count; i++)
        values[i].name = labels[i] = event_label(set->events[i]);
    for (const struct metric *metric = set->metrics; metric->key; metric++) {
        double value = formula_evaluate(metric->formula, values, count);
        /* Corrections can take a small share below 0. */
        value = isfinite(value) ? MAX(value, 0) : NAN;
        result->values[result->count++] = value;
        values[count++] = (struct formula_value){metric->key, value};
    }
    for (char **label = labels; *label; label++)
        free(*label);
    give_verdict(result);
    return true;
}

void metrics_compute(const struct answer *totals, metric_results *results)
{
    each_set(set) {
        struct metric_result result = {set};
        if (compute(totals, &result))
            vec_add(results, result);
    }
}

void metrics_print(const metric_results *results)
{
    vec_each(result, results) {
        const struct metric_set *set = result->set;
        printf("\n%s%s%s:\n", set->group, set->cores ? " on " : "", set->cores ?: "");
        for (size_t i = 0; i < result->count; i++) {
            const char *words = set->metrics[i].words;
            if (isnan(result->values[i]))
                printf("%9s %s\n", "unknown", words);
            else
                printf("%9.2f %s\n", result->values[i], words);
        }
        if (*result->verdict)
            puts(result->verdict);
    }
}

json_object *metrics_json(const metric_results *results)
{
    json_object *list = json_object_new_array();
    vec_each(result, results) {
        json_object *object = json_object_new_object(), *values = json_object_new_object();
        json_put_text(object, "group", result->set->group);
        json_put_text(object, "cores", result->set->cores ?: "");
        for (size_t i = 0; i < result->count; i++)
            json_object_object_add(
                values, result->set->metrics[i].key,
                isnan(result->values[i]) ? NULL : json_object_new_double(result->values[i]));
        json_object_object_add(object, "values", values);
        json_put_text(object, "verdict", result->verdict);
        json_object_array_add(list, object);
    }
    return list;
}
