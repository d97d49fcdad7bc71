/* gprof's gmon.out for one program: histograms of its addresses, and then its calls. */
#include <math.h>
#include <sys/gmon_out.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "pmcctl/binary/program.h"
#include "pmcctl/commands/export.h"
#include "pmcctl/print/output.h"
#include "pmcctl/print/summary.h"

enum { BIN = 2, WIDEST_HOLE = 256, LEAST_RATE = 100 };

struct tick {
    uint64_t address, count;
    int64_t weight;
};

struct gmon {
    const struct answer *answer;
    struct program program;
    struct buffer bytes;
    VEC(struct tick) ticks;
    uint32_t rate; /* ticks for each unit that gprof shows */
    bool is_time;
    double sample_weight; /* what one of gprof's samples or calls stands for */
};

static void add_address(struct gmon *gmon, uint64_t address)
{
    if (gmon->program.is_64_bit)
        buffer_add_value(&gmon->bytes, uint64_t, address);
    else
        buffer_add_value(&gmon->bytes, uint32_t, (uint32_t)address);
}

/* Returns whether ticks are left over. gprof adds up histograms of the same range. */
static bool add_histogram(struct gmon *gmon, struct tick *first, const struct tick *last)
{
    uint32_t bins = (last->address - first->address) / BIN + 1;
    char unit[16] = {0};
    text_copy(unit, sizeof(unit), gmon->is_time ? "seconds" : "samples");
    unit[sizeof(unit) - 1] = 's';
    buffer_add_value(&gmon->bytes, uint8_t, GMON_TAG_TIME_HIST);
    add_address(gmon, first->address);
    add_address(gmon, last->address + BIN);
    buffer_add_value(&gmon->bytes, uint32_t, bins);
    buffer_add_value(&gmon->bytes, uint32_t, gmon->rate);
    buffer_add(&gmon->bytes, unit, sizeof(unit));
    AUTO_FREE uint16_t *counts = mem_zeroed(bins, sizeof(*counts));
    bool has_more = false;
    for (struct tick *tick = first; tick <= last; tick++) {
        uint16_t *bin = &counts[(tick->address - first->address) / BIN];
        uint64_t taken = MIN(tick->count, (uint64_t)(UINT16_MAX - *bin));
        *bin += taken;
        has_more |= (tick->count -= taken) > 0;
    }
    buffer_add(&gmon->bytes, counts, bins * sizeof(*counts));
    return has_more;
}

static int compare_ticks(const void *a, const void *b)
{
    return COMPARE(((const struct tick *)a)->address, ((const struct tick *)b)->address);
}

/* Each address hands its fraction of a tick on to the next, so that light ones add up. */
static void list_ticks(struct gmon *gmon)
{
    const struct answer *answer = gmon->answer;
    vec_each(row, &answer->rows) {
        uint64_t address = program_address(&gmon->program, answer_integer(answer, *row, "address"));
        if (address && !answer_value(answer, *row, "caller"))
            vec_add(&gmon->ticks,
                    {address - address % BIN, .weight = answer_integer(answer, *row, "self")});
    }
    vec_sort(&gmon->ticks, compare_ticks);
    double tick_weight = gmon->is_time ? (double)SECOND / gmon->rate : gmon->sample_weight,
           rest = 0;
    vec_each(tick, &gmon->ticks) {
        rest += MIN((double)MAX(tick->weight, 0) / tick_weight, UINT32_MAX);
        tick->count = (uint64_t)MAX(llround(rest), 0);
        rest -= (double)tick->count;
    }
}

static void add_histograms(struct gmon *gmon)
{
    list_ticks(gmon);
    for (size_t first = 0, end; first < gmon->ticks.len; first = end) {
        struct tick *ticks = gmon->ticks.at;
        for (end = first + 1;
             end < gmon->ticks.len && ticks[end].address - ticks[end - 1].address < WIDEST_HOLE;)
            end++;
        while (add_histogram(gmon, &ticks[first], &ticks[end - 1])) {
        }
    }
}

/* gprof shares a function's time among its callers by these counts, so they follow the weights. */
static void add_calls(struct gmon *gmon)
{
    const struct answer *answer = gmon->answer;
    vec_each(row, &answer->rows) {
        if (!answer_value(answer, *row, "caller"))
            continue;
        buffer_add_value(&gmon->bytes, uint8_t, GMON_TAG_CG_ARC);
        add_address(gmon, program_address(&gmon->program, answer_integer(answer, *row, "caller")));
        add_address(gmon, program_address(&gmon->program, answer_integer(answer, *row, "address")));
        double calls = (double)answer_integer(answer, *row, "total") / gmon->sample_weight;
        buffer_add_value(&gmon->bytes, uint32_t, (uint32_t)lround(MIN(MAX(calls, 1), INT32_MAX)));
    }
}

static void gmon_release(struct gmon *gmon)
{
    program_close(&gmon->program);
    buffer_free(&gmon->bytes);
    vec_free(&gmon->ticks);
}

int export_gmon(struct options *options, struct error *error)
{
    /* A path can be that of a copy; the recording knows it by its name. */
    const char *copy = options->program && strchr(options->program, '/') ? options->program : NULL;
    Pmcd__Code request = PMCD__CODE__INIT;
    request.filter = &options->filter;
    request.program = wire_bytes(options->program);
    AUTO_SOURCE source = {0};
    AUTO_ANSWER answer = {0};
    TRY(source_open(&source, options, error));
    TRY(answer_fetch(&answer, &source, WIRE_REQUEST(CODE, code, &request), error));
    const Pmcd__Summary *summary = answer.summary;
    summary_note_other_events(summary, &options->filter);
    summary_advise(summary);
    if (!answer.rows.len)
        return fail(error, ENOENT, "without samples there is no program to write a gmon.out for");

    CLEANUP(gmon_release)
    struct gmon gmon = {&answer, .is_time = strcmp(summary->unit, "nanoseconds") == 0};
    TRY(program_open(&gmon.program, &answer, answer.rows.at[0], copy, error));
    gmon.sample_weight =
        (double)MAX(summary->total, 1) / (double)MAX(describe_equal_samples(summary), 1);
    double rate = SECOND / gmon.sample_weight;
    gmon.rate = gmon.is_time ? (uint32_t)lround(MIN(MAX(rate, LEAST_RATE), 1e6)) : 1;
    buffer_add_text(&gmon.bytes, GMON_MAGIC);
    buffer_add(&gmon.bytes, (uint32_t[4]){GMON_VERSION}, sizeof(uint32_t[4]));
    add_histograms(&gmon);
    add_calls(&gmon);

    AUTO_OUTPUT(output);
    TRY(output_open(&output, options->output, true, error));
    output_write(&output, gmon.bytes.at, gmon.bytes.len);
    TRY(output_finish(&output, error));
    AUTO_FREE char *path = answer_text(&answer, answer.rows.at[0], "path");
    uint64_t own = 0;
    vec_each(row, &answer.rows)
        own += answer_integer(&answer, *row, "self");
    log_line("this is the %.1f%% that was spent in %s itself (--program names another); its "
             "\"calls\" count samples that weigh %s each",
             100 * (double)own / (double)MAX(summary->total, 1), path,
             describe_weight(summary, llround(gmon.sample_weight)).text);
    return 0;
}
