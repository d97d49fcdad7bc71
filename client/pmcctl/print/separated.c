#include "pmcctl/print/separated.h"

#include <math.h>

#include "base/clock.h"
#include "pmcctl/metrics/metrics.h"
#include "pmcctl/print/derived.h"

/* Names can hold the separator, and are then quoted as in CSV. */
static void print_name(const char *name, const char *separator)
{
    bool is_quoted = strstr(name, separator) || strchr(name, '"');
    fputs(is_quoted ? "\"" : "", stdout);
    for (; *name; name++)
        printf(*name == '"' ? "\"%c" : "%c", *name);
    printf("%s%s", is_quoted ? "\"" : "", separator);
}

static void print_owner(const struct answer *counts, const Pmcd__Row *row, const char *separator)
{
    if (answer_value(counts, row, "time_ns"))
        printf("%.9f%s",
               (double)(answer_integer(counts, row, "time_ns") -
                        counts->summary->recording->started_ns) /
                   SECOND,
               separator);
    if (answer_has_column(counts, "cpu")) {
        AUTO_FREE char *cpu = answer_text(counts, row, "cpu");
        printf("CPU%s%s", cpu, separator);
    } else if (answer_has_column(counts, "name")) {
        AUTO_FREE char *name = answer_text(counts, row, "name"),
                       *id = answer_text(counts, row,
                                         answer_has_column(counts, "tid") ? "tid" : "pid"),
                       *both =
                           mem_printf(answer_has_column(counts, "pid") ? "%s-%s" : "%s", name, id);
        print_name(both, separator);
    }
}

static void print_value(const struct answer *counts, const Pmcd__Row *row, const char *separator)
{
    AUTO_FREE char *unit = answer_text(counts, row, "unit"),
                   *scaled_unit = answer_text(counts, row, "scaled_unit");
    int64_t value = answer_integer(counts, row, "value");
    bool is_time = strcmp(unit, "nanoseconds") == 0;
    if (!answer_value(counts, row, "value"))
        fputs(derived_is_unsupported(counts, row) ? "<not supported>" : "<not counted>", stdout);
    else if (is_time || answer_value(counts, row, "scale"))
        printf("%.2f",
               (double)value * (is_time ? 1.0 / MILLISECOND : answer_real(counts, row, "scale")));
    else
        printf("%lld", (long long)value);
    fputs(separator, stdout);
    print_name(is_time ? "msec" : scaled_unit, separator);
}

static void print_metrics(const struct answer *totals, const char *separator, int fields_before)
{
    metric_results results = {0};
    metrics_compute(totals, &results);
    vec_each(result, &results) {
        const struct metric_set *set = result->set;
        for (size_t i = 0; i < result->count; i++) {
            for (int field = 0; field < fields_before; field++)
                fputs(separator, stdout);
            if (!isnan(result->values[i]))
                printf("%.2f", result->values[i]);
            printf("%s%s%s%s\n", separator, set->cores ?: "", set->cores ? "/" : "",
                   set->metrics[i].key);
        }
    }
    vec_free(&results);
}

void separated_print(const struct answer *counts, const char *separator, const struct runs *runs,
                     int64_t elapsed_ns)
{
    enum { USUAL_FIELDS = 5 };
    bool is_repeated = runs && runs->recordings.len > 1;
    vec_each(row, &counts->rows) {
        print_owner(counts, *row, separator);
        print_value(counts, *row, separator);
        AUTO_FREE char *event = answer_text(counts, *row, "event");
        print_name(event, separator);
        if (is_repeated) {
            double spread = runs_spread(runs, counts, *row);
            printf("%.2f%%%s", isnan(spread) ? 0 : spread, separator);
        }
        int64_t enabled = answer_integer(counts, *row, "enabled_ns"),
                running = answer_integer(counts, *row, "running_ns");
        printf("%lld%s%.2f%s", (long long)running, separator,
               running < enabled ? 100 * (double)running / (double)enabled : 100, separator);
        struct derived derived = runs ? derived_for(counts, *row, elapsed_ns) : (struct derived){0};
        if (derived.words)
            printf("%.3f", derived.value);
        printf("%s%s\n", separator, derived.key ?: derived.words ? "/sec" : "");
    }
    if (runs)
        print_metrics(counts, separator, USUAL_FIELDS + is_repeated);
    fflush(stdout);
}
