#include "pmcctl/print/summary.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/stack.h"
#include "base/text.h"
#include "base/units.h"
#include "format/schema.h"
#include "pmcctl/print/grid.h"
#include "pmcctl/print/no_samples.h"

enum { NARROWEST_TITLE = 60, WIDEST_TITLE = 220 };

static double percent(uint64_t part, uint64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

/* By weight, like every other share. An older daemon tells only the number of samples. */
static double share(const Pmcd__Summary *summary, uint64_t weight, uint64_t samples)
{
    return weight ? percent(weight, summary->total) : percent(samples, summary->samples);
}

struct short_text summary_span(const Pmcd__Summary *summary)
{
    struct short_text span = {"none of its time"};
    if (summary->until_ns)
        snprintf(span.text, sizeof(span.text), "%.16s from %.24s",
                 units_duration(summary->until_ns - summary->since_ns).text,
                 units_time(summary->since_ns).text);
    return span;
}

void summary_print_recording(const Pmcd__Recording *recording)
{
    if (!recording->id) {
        print_line("Fleet%s%s: %s", *recording->name ? ", " : "", recording->name,
                   recording->target);
        return;
    }
    bool is_stopped = strcmp(recording->state, "stopped") == 0;
    AUTO_FREE char *title =
        mem_printf("Recording %lld%s%s: %s", (long long)recording->id, *recording->name ? " " : "",
                   recording->name, recording->target);
    size_t width = MAX(screen_width(WIDEST_TITLE), NARROWEST_TITLE);
    bool is_cut = text_width(title) > width;
    print_line("%.*s%s", (int)text_head(title, is_cut ? width - strlen("..") : width), title,
               is_cut ? ".." : "");
    print_line("Started %s, %s%s", units_time(recording->started_ns).text,
               is_stopped ? "ran for " : recording->state,
               is_stopped ? units_duration(recording->stopped_ns - recording->started_ns).text
                          : "");
}

/* Where what the answer could be made of begins. */
static int64_t earliest_of(const Pmcd__Summary *summary)
{
    const Pmcd__Recording *recording = summary->recording;
    bool has_older_sums = recording->history_ns && recording->history_ns < recording->expired_ns;
    return has_older_sums && !*summary->needs_samples &&
                   (!summary->until_ns || summary->since_ns != recording->expired_ns ||
                    summary->resolution_ns)
               ? recording->history_ns
               : recording->expired_ns;
}

static void print_history(const Pmcd__Summary *summary)
{
    if (*summary->needs_samples)
        print_line("Note: only single samples have %s, and those reach back to %s",
                   summary->needs_samples, units_time(summary->recording->expired_ns).text);
    else if (earliest_of(summary) > summary->recording->started_ns)
        print_line("Note: what it held from before %s has expired",
                   units_time(earliest_of(summary)).text);
    if (summary->resolution_ns)
        print_line("Note: read from sums, in steps of up to %s",
                   units_duration(summary->resolution_ns).text);
    if (summary->folded_weight)
        print_line("Note: %.1f%% is in rare stacks, which end in [folded] below their callers",
                   percent(summary->folded_weight, summary->unfocused_total ?: summary->total));
    if (!summary->n_bursts)
        return;
    const Pmcd__Burst *latest = summary->bursts[summary->n_bursts - 1];
    print_line("Note: it has %s at %llu Hz, whose samples weigh less: %s for %s (%s)",
               summary->n_bursts == 1 ? "a burst" : "bursts", (unsigned long long)latest->frequency,
               units_time(latest->start_ns).text,
               units_duration(latest->end_ns - latest->start_ns).text,
               summary->n_bursts == 1 ? latest->cause : "the view bursts has the earlier ones");
}

void summary_print_notices(const Pmcd__Summary *summary)
{
    const Pmcd__Recording *recording = summary->recording;
    print_history(summary);
    if (summary->gap_ns)
        print_line("Note: %s of this time was not measured; the gaps view says when and why",
                   units_duration(summary->gap_ns).text);
    for (size_t i = 0; i < recording->n_notices; i++)
        if (!text_equal(recording->notices[i], SCHEMA_NO_CYCLES))
            print_line("Note: %s", recording->notices[i]);
}

void summary_print(const Pmcd__Summary *summary)
{
    summary_print_recording(summary->recording);
    if (strcmp(summary->recording->kind, "stat") == 0)
        return;
    const Pmcd__Recording *recording = summary->recording;
    if (!recording->id || summary->since_ns != recording->started_ns ||
        summary->until_ns != recording->stopped_ns)
        print_line("Showing %s", summary_span(summary).text);
    AUTO_FREE char *totals = describe_totals(summary);
    print_line("%s (%.1f%%)", totals,
               share(summary, summary->truncated_weight, summary->truncated));
    if (summary->unfocused_total)
        print_line("Focus: %.1f%% of %s", percent(summary->total, summary->unfocused_total),
                   describe_weight(summary, (int64_t)summary->unfocused_total).text);
    if (percent(summary->unfocused_cut_weight, summary->total) >= 1)
        print_line("Note: %s more is in truncated stacks, which may have been below the focus too",
                   describe_weight(summary, (int64_t)summary->unfocused_cut_weight).text);
    summary_print_notices(summary);
}

void summary_print_more(uint64_t all, uint64_t shown)
{
    if (all > shown)
        printf("(%s more; --limit 0 shows all)\n", units_count((int64_t)(all - shown)).text);
}

void summary_print_frames(const Pmcd__Summary *summary)
{
    if (summary->n_languages && text_equal(summary->frames, "app"))
        puts("(the runtime's own frames are left out; --frames all shows them)");
}

static const char *cure_for_copy(const Pmcd__Recording *recording)
{
    if (text_equal(recording->capture, "bpf"))
        return recording->stack_bytes < WIRE_LARGEST_STACK
                   ? "; record with --call-graph dwarf,1M"
                   : ", the most that --call-graph dwarf can; --call-graph fp has no such limit";
    return recording->stack_bytes < WIRE_LARGEST_PERF_STACK
               ? "; record with --call-graph dwarf,65528"
               : ", the most that perf capture can; BPF capture takes 1 MiB ('pmcctl doctor' says "
                 "if it works here), and --call-graph fp has no such limit";
}

static void advise_on_copy(const Pmcd__Summary *summary)
{
    double too_deep = share(summary, summary->too_deep_weight, summary->too_deep);
    if (summary->recording->id && too_deep >= 1)
        log_line("%.1f%% of the stacks go deeper than the %u bytes that were copied%s", too_deep,
                 summary->recording->stack_bytes, cure_for_copy(summary->recording));
}

/* All of a recording's events share its rings and its writer. */
static bool has_waits(const Pmcd__Summary *summary)
{
    bool has_some = text_equal(summary->event, SCHEMA_OFF_CPU);
    for (size_t i = 0; i < summary->recording->n_events; i++)
        has_some |= text_equal(summary->recording->events[i], SCHEMA_OFF_CPU);
    return has_some;
}

static void advise_on_cuts(const Pmcd__Summary *summary)
{
    static const char *const advice[CUT_KINDS] = {
        [CUT_BUDGET] = "were cut, since copying deep stacks had used up its share of the CPU",
        [CUT_NO_ROOM] = "were cut, since the ring had room for only a part",
        [CUT_APP_FRAMES] = ("lack outer application frames, since those could not be followed to "
                            "their end; --frames all shows the native ones"),
        [CUT_SKID] = ("have only their leaf, since the interrupt came after its frame had changed; "
                      "record without :p for whole stacks"),
    };
    for (size_t cut = 0; cut < MIN(summary->n_cut_weights, CUT_KINDS); cut++) {
        double part = percent(summary->cut_weights[cut], summary->total);
        if (advice[cut] && part >= 1)
            log_line("%.1f%% of the stacks %s%s", part, advice[cut],
                     cut == CUT_APP_FRAMES || cut == CUT_SKID ? ""
                     : has_waits(summary)                     ? "; record fewer threads"
                                                              : "; record with a lower -F");
    }
}

/* Those that leave the count of lost samples at 0, and yet change what a report shows. */
static void advise_on_other_losses(const Pmcd__Summary *summary)
{
    static const struct {
        const char *reason, *advice;
    } known[] = {
        {"bpf-skipped", "periods of this time have no sample, since the kernel skips the BPF "
                        "program while another runs; --capture perf is not skipped"},
        {"code-unreadable", "stacks of this time show [freed code] or [unreadable code], since a "
                            "function was gone before its name could be read"},
        {"runtime-unknown", "stacks of this time have only native frames, since they were taken "
                            "before pmcd had recognised their process's runtime"},
    };
    for (size_t i = 0; i < summary->n_other_losses; i++) {
        const Pmcd__Loss *loss = summary->other_losses[i];
        for (size_t at = 0; at < LENGTH(known); at++)
            if (text_equal(loss->reason, known[at].reason) &&
                percent(loss->count, summary->samples) >= 1)
                log_line("%s %s", units_count((int64_t)loss->count).text, known[at].advice);
    }
}

static const char *cure_for_losses(const Pmcd__Summary *summary)
{
    const char *reason = summary->loss_reason;
    if (text_equal(reason, "store-failed"))
        return ": the database could not be written, so check its disk and 'pmcctl status'";
    if (*reason && !text_equal(reason, "ring-full") && !text_equal(reason, "store-behind"))
        return "";
    if (text_equal(summary->event, SCHEMA_SYSCALL))
        return "; every system call is a sample, so record fewer threads";
    if (!has_waits(summary))
        return ", and a lower -F helps, or with -c a longer period";
    return text_equal(reason, "store-behind")
               ? "; off-cpu samples every context switch, so record fewer threads, or use "
                 "--min-wait 1ms"
               : "; off-cpu samples every context switch, so record fewer threads, use --min-wait "
                 "1ms, or take smaller "
                 "stacks with --call-graph dwarf,8192 or fp";
}

void summary_advise(const Pmcd__Summary *summary)
{
    const Pmcd__Recording *recording = summary->recording;
    fflush(stdout);
    if (strcmp(recording->kind, "stat") == 0)
        log_line("recording %lld has counts, not samples; see them with 'pmcctl report'",
                 (long long)recording->id);
    else if (*summary->hint)
        log_line("%s", summary->hint);
    else if (!summary->samples && !recording->id)
        log_line("no sample passes the filter; those recordings were shipped from %s to %s",
                 units_time(recording->started_ns).text, units_time(recording->stopped_ns).text);
    else if (!summary->samples && *summary->needs_samples)
        log_line("only sums are left from before %s, and they lack %s",
                 units_time(recording->expired_ns).text, summary->needs_samples);
    else if (!summary->samples && !summary->until_ns)
        log_line("the chosen time is outside recording %lld, which covers %s to %s; change --since "
                 "or --until",
                 (long long)recording->id,
                 units_time(MAX(recording->started_ns, earliest_of(summary))).text,
                 recording->stopped_ns ? units_time(recording->stopped_ns).text : "now");
    else if (summary->lost_around && summary->recording->samples)
        log_line("the chosen time lies in a stretch without samples, in which %s were lost",
                 units_count((int64_t)summary->lost_around).text);
    else if (!summary->samples && summary->gap_ns >= summary->until_ns - summary->since_ns)
        log_line("recording %lld measured nothing in the chosen time; the gaps view says why",
                 (long long)recording->id);
    else if (!recording->samples && !recording->history_ns)
        no_samples_advise(recording);
    else if (!summary->samples)
        log_line("none of the %s samples of recording %lld is of this event and passes the filter",
                 units_count((int64_t)recording->samples).text, (long long)recording->id);
    advise_on_copy(summary);
    advise_on_cuts(summary);
    advise_on_other_losses(summary);
    if (percent(summary->lost, summary->samples + summary->lost) >= 1)
        log_line("samples were lost, so shares may be skewed; the losses view says why%s",
                 cure_for_losses(summary));
}

void summary_note_other_events(const Pmcd__Summary *summary, const Pmcd__Filter *filter)
{
    if (!*filter->event && summary->recording->n_events > 1)
        log_line("this is %s, the first of %zu events; choose another with --event", summary->event,
                 summary->recording->n_events);
}
