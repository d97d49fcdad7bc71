#include "pmcctl/commands/diff/gate.h"

#include <math.h>
#include <signal.h>

#include "base/clock.h"
#include "base/text.h"
#include "format/schema.h"
#include "query/grouping.h"

static const double least_share_to_fail = 0.01;
static const int64_t least_wait_to_fail = 10 * MILLISECOND;

static bool has_crashed(const Pmcd__Recording *recording)
{
    static const int signals[] = {SIGABRT, SIGSEGV, SIGBUS, SIGFPE,
                                  SIGILL,  SIGTRAP, SIGSYS, SIGKILL};
    for (size_t i = 0; i < LENGTH(signals); i++)
        if (recording->exit_code == 128 + signals[i])
            return true;
    return false;
}

void gate_check_ends(struct comparison *comparison)
{
    const Pmcd__Recording *sides[] = {comparison->base->recording, comparison->summary->recording};
    static const char *const names[] = {"before", "after"};
    /* Two windows of one recording have the same end. */
    if (sides[0]->id == sides[1]->id && sides[0]->started_ns == sides[1]->started_ns)
        return;
    bool are_alike = sides[0]->exit_code == sides[1]->exit_code;
    for (size_t i = 0; i < LENGTH(sides); i++) {
        int code = sides[i]->exit_code;
        if (text_equal(sides[i]->state, "interrupted"))
            findings_add(&comparison->failures, NULL, NULL,
                         "the recording %s was interrupted, so it cannot be judged", names[i]);
        else if (has_crashed(sides[i]))
            findings_add(&comparison->failures, NULL, NULL,
                         "the command %s was killed by SIG%s, with status %d", names[i],
                         sigabbrev_np(code - 128), code);
        else if (code && !are_alike)
            findings_add(
                &comparison->failures, NULL, NULL,
                "the command %s exited with status %d, so the two did not do the same work",
                names[i], code);
        else if (code && i)
            findings_add(&comparison->warnings, NULL, NULL, "both commands exited with status %d",
                         code);
    }
}

static void check_total(struct comparison *comparison, double percent)
{
    double growth = comparison_total_growth(comparison), noise = comparison_total_noise(comparison);
    const Pmcd__Summary *after = comparison->summary;
    double with_lost = (100 + growth) * (1 + (double)after->lost / (double)after->samples) - 100;
    if (growth > MAX(percent, noise))
        findings_add(&comparison->failures, NULL, NULL, "the total grew by %.1f%%, more than %g%%",
                     growth, percent);
    else if (with_lost > MAX(percent, noise) && after->lost > comparison->base->lost)
        findings_add(
            &comparison->failures, NULL, NULL,
            "with the samples that were lost, the total may have grown by %.1f%%, more than %g%%",
            with_lost, percent);
    else if (noise > percent)
        findings_add(
            &comparison->warnings, NULL, NULL,
            "with so few samples, growth of the total under %.1f%% passes as noise; record "
            "for longer, or raise -F",
            noise);
}

static void check_rows(struct comparison *comparison, double percent)
{
    const struct answer *answer = &comparison->answer;
    vec_each(row, &answer->rows) {
        double self = (double)answer_integer(answer, *row, "self"),
               growth = comparison_growth(
                   comparison_scaled(comparison, answer_integer(answer, *row, "base_self")), self);
        if (!answer_integer(answer, *row, "significant") ||
            answer_real(answer, *row, "share_change") < 0 || growth <= percent ||
            self < least_share_to_fail * (double)answer->summary->total)
            continue;
        AUTO_FREE char *name = comparison_name(answer, *row, COMPARISON_FILE_WIDTH);
        findings_add(&comparison->failures, name, NULL,
                     isinf(growth) ? "is new" : "grew by %.1f%%, more than %g%%", growth, percent);
    }
}

struct waits {
    double sleeping, preempted, base_sleeping, base_preempted; /* the base's are scaled */
};

static struct waits waits_in(const struct comparison *comparison, const struct answer *answer,
                             const Pmcd__Row *row)
{
    int64_t preempted = answer_integer(answer, row, "preempted"),
            base_preempted = answer_integer(answer, row, "base_preempted");
    return (struct waits){
        (double)(answer_integer(answer, row, "self") - preempted), (double)preempted,
        comparison_scaled(comparison, answer_integer(answer, row, "base_self") - base_preempted),
        comparison_scaled(comparison, base_preempted)};
}

static struct short_text duration_of(double ns)
{
    return units_duration(llround(ns));
}

/*
 * Waiting for a CPU tells of the machine and not of the program, and so does sleeping until a
 * thread that waits for one is done. A program that hardly waits is judged by the time that it ran
 * for.
 */
static void check_waits(struct comparison *comparison, const struct answer *answer, double percent)
{
    struct waits all = {0};
    vec_each(row, &answer->rows) {
        struct waits own = waits_in(comparison, answer, *row);
        all = (struct waits){all.sleeping + own.sleeping, all.preempted + own.preempted,
                             all.base_sleeping + own.base_sleeping,
                             all.base_preempted + own.base_preempted};
    }
    const Pmcd__Summary *base = answer->base_summary;
    double elapsed = comparison_scaled(comparison, base->until_ns - base->since_ns);
    double own_limit =
               MAX(percent / 100 * MAX(all.base_sleeping, elapsed), (double)least_wait_to_fail),
           for_load = MAX(all.preempted - all.base_preempted, 0), limit = own_limit + for_load,
           growth = all.sleeping - all.base_sleeping;
    if (growth > own_limit && growth <= limit)
        findings_add(&comparison->warnings, NULL, NULL,
                     "the waits grew by %s, which passes since the machine was busier: threads "
                     "waited %s longer for a CPU; record it again",
                     duration_of(growth).text, duration_of(for_load).text);
    unsigned judged = comparison->options->fail_on;
    if ((judged & FAIL_ON_TOTAL) && growth > limit)
        findings_add(&comparison->failures, NULL, NULL,
                     "the waits grew from %s to %s, by more than %g%% of the run",
                     duration_of(all.base_sleeping).text, duration_of(all.sleeping).text, percent);
    vec_each(row, &answer->rows) {
        struct waits own = waits_in(comparison, answer, *row);
        if (!(judged & FAIL_ON_ROWS) || own.sleeping - own.base_sleeping <= limit)
            continue;
        AUTO_FREE char *name = comparison_name(answer, *row, COMPARISON_FILE_WIDTH);
        findings_add(&comparison->failures, name, NULL, "waited for %s more",
                     duration_of(own.sleeping - own.base_sleeping).text);
    }
}

static int fetch_and_check_waits(struct comparison *comparison, struct error *error)
{
    Pmcd__Filter base = comparison->sides.base, filter = comparison->sides.filter;
    base.event = filter.event = SCHEMA_OFF_CPU;
    struct grouping grouping;
    TRY(options_grouping(comparison->options, &grouping, error));
    Pmcd__Diff request = PMCD__DIFF__INIT;
    request.base_filter = &base;
    request.filter = &filter;
    request.by_waiter = true;
    GROUPING_LEND(request, grouping);
    AUTO_ANSWER answer = {0};
    int result =
        answer_fetch(&answer, &comparison->sides.source, WIRE_REQUEST(DIFF, diff, &request), error);
    if (result == -ENOENT && filter.focus.len) /* which never waited */
        return 0;
    TRY(result);
    if (!answer_has_column(&answer, "preempted"))
        findings_add(&comparison->warnings, NULL, NULL,
                     "this daemon is too old to leave preemption out of the waits; upgrade and "
                     "restart pmcd");
    check_waits(comparison, &answer, comparison->options->fail_above);
    return 0;
}

static bool has_waits(const Pmcd__Summary *summary)
{
    for (size_t i = 0; i < summary->recording->n_events; i++)
        if (text_equal(summary->recording->events[i], SCHEMA_OFF_CPU))
            return true;
    return false;
}

int gate_check_samples(struct comparison *comparison, struct error *error)
{
    const struct options *options = comparison->options;
    const Pmcd__Summary *base = comparison->base, *summary = comparison->summary;
    bool is_of_waits = comparison_is_of_waits(comparison);
    /* A job must not pass for want of anything to compare. One side may never wait, though. */
    if (is_of_waits ? (!base->samples && !summary->samples) || !base->until_ns || !summary->until_ns
                    : !base->samples || !summary->samples) {
        findings_add(&comparison->failures, NULL, NULL,
                     "one side has no samples, so --fail-above cannot judge; check the recordings "
                     "and filters");
        return 0;
    }
    if (!is_of_waits && (options->fail_on & FAIL_ON_TOTAL))
        check_total(comparison, options->fail_above);
    if (!is_of_waits && (options->fail_on & FAIL_ON_ROWS))
        check_rows(comparison, options->fail_above);
    if (is_of_waits || (!*options->filter.event && has_waits(base) && has_waits(summary)))
        return fetch_and_check_waits(comparison, error);
    if (!*options->filter.event && has_waits(base) != has_waits(summary))
        findings_add(&comparison->warnings, NULL, NULL,
                     "only one side has off-cpu, so waits are not judged");
    return 0;
}
