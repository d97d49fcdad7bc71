#include "query/report.h"

#include <stdio.h>

#include "query/profile.h"
#include "query/rows.h"

struct row {
    const char *name, *module;
    int32_t pid, tid;
    const struct location *location;
    uint64_t self, total, samples;
    size_t last_entry; /* so that a recursive function counts once */
};

struct report {
    struct profile profile;
    Pmcd__Report__By by;
    VEC(struct row) rows;
    struct map numbers;
};

static struct row *find_row(struct report *report, uint64_t a, uint64_t b, struct row blank)
{
    size_t number = map_get(&report->numbers, a, b);
    if (number)
        return &report->rows.at[number - 1];
    vec_add(&report->rows, blank);
    map_put(&report->numbers, a, b, report->rows.len);
    return vec_last(&report->rows);
}

static const char *text_or_null(const struct report *report, uint32_t number)
{
    return number ? selection_text(&report->profile.selection, number) : NULL;
}

/* Code without lines has one row for each function. */
static struct row *row_of_line(struct report *report, const struct location *location)
{
    uint64_t code = (uint64_t)location->function << 32 | location->module,
             line = (uint64_t)location->source << 32 | location->line;
    struct row *row = find_row(report, code, line,
                               (struct row){text_or_null(report, location->function),
                                            text_or_null(report, location->module)});
    if (!row->location && location->source) {
        AUTO_FREE char *name =
            mem_printf("%s:%u", text_or_null(report, location->source), location->line);
        row->name = text_or_null(report, intern_text(&report->profile.selection.texts, name));
    }
    row->location = location;
    return row;
}

static struct row *row_of_code(struct report *report, const struct location *location)
{
    if (report->by == PMCD__REPORT__BY__LINE)
        return row_of_line(report, location);
    uint32_t name = report->by == PMCD__REPORT__BY__MODULE ? location->module : location->function;
    return find_row(
        report, name, location->module,
        (struct row){text_or_null(report, name), text_or_null(report, location->module)});
}

static struct row *row_of_task(struct report *report, const struct entry *entry)
{
    struct selection *selection = &report->profile.selection;
    const struct selected_task *task = &selection->tasks.at[entry->task];
    const struct selected_process *process = &selection->processes.at[task->process];
    const char *exe = text_or_null(report, process->exe), *comm = text_or_null(report, task->comm);
    char number[16];
    switch (report->by) {
    case PMCD__REPORT__BY__PROCESS:
        return find_row(report, process->id, 0,
                        (struct row){text_or_null(report, process->comm), exe, process->pid});
    case PMCD__REPORT__BY__THREAD:
        return find_row(report, task->thread_id, task->comm,
                        (struct row){comm, exe, process->pid, task->tid});
    case PMCD__REPORT__BY__COMM:
        return find_row(report, task->comm, 0, (struct row){comm});
    case PMCD__REPORT__BY__CGROUP:
        return find_row(report, process->cgroup, 0,
                        (struct row){text_or_null(report, process->cgroup)});
    default:
        snprintf(number, sizeof(number), "%u", entry->cpu);
        return find_row(report, entry->cpu, 0,
                        (struct row){text_or_null(report, intern_text(&selection->texts, number))});
    }
}

static void credit(struct row *row, const struct entry *entry, size_t entry_number, bool is_self)
{
    if (is_self) {
        row->self += entry->weight;
        row->samples += entry->samples;
    }
    if (row->last_entry != entry_number)
        row->total += entry->weight;
    row->last_entry = entry_number;
}

static int compare_rows(const void *a, const void *b)
{
    const struct row *first = a, *second = b;
    int order = COMPARE(second->self, first->self) ?: COMPARE(second->total, first->total);
    return order ?: strcmp(first->name ?: "", second->name ?: "") ?: COMPARE(first->pid, second->pid);
}

static void tally(struct report *report)
{
    const struct profile *profile = &report->profile;
    vec_each(entry, &profile->entries) {
        size_t number = entry - profile->entries.at + 1;
        if (!(profile->detail & PROFILE_STACKS))
            credit(row_of_task(report, entry), entry, number, true);
        for (uint32_t node = entry->node; node; node = profile->nodes.at[node].parent)
            credit(row_of_code(report, profile_location(profile, node)), entry, number,
                   node == entry->node);
    }
    vec_sort(&report->rows, compare_rows);
}

static int send_rows(const struct report *report, size_t count)
{
    bool has_tid = report->by == PMCD__REPORT__BY__THREAD,
         has_pid = has_tid || report->by == PMCD__REPORT__BY__PROCESS;
    AUTO_FREE char *columns =
        mem_printf("name module self total samples%s%s%s",
                   report->by == PMCD__REPORT__BY__LINE ? " function file line" : "",
                   has_pid ? " pid" : "", has_tid ? " tid" : "");
    AUTO_ROWS table;
    TRY(rows_begin(&table, report->profile.selection.query, columns));
    for (size_t i = 0; i < count; i++) {
        const struct row *row = &report->rows.at[i];
        rows_add_text(&table, row->name ?: "[unknown]");
        rows_add_text(&table, row->module);
        rows_add_integer(&table, (int64_t)row->self);
        rows_add_integer(&table, (int64_t)row->total);
        rows_add_integer(&table, (int64_t)row->samples);
        if (row->location) {
            rows_add_text(&table, text_or_null(report, row->location->function));
            rows_add_text(&table, text_or_null(report, row->location->source));
            rows_add_optional(&table, row->location->source, row->location->line);
        }
        if (has_pid)
            rows_add_integer(&table, row->pid);
        if (has_tid)
            rows_add_integer(&table, row->tid);
        TRY(rows_end_row(&table));
    }
    return rows_end(&table);
}

static void report_release(struct report *report)
{
    profile_release(&report->profile);
    vec_free(&report->rows);
    map_free(&report->numbers);
}

int report_serve(const struct query *query, const Pmcd__Report *request)
{
    static const unsigned details[] = {
        [PMCD__REPORT__BY__FUNCTION] = PROFILE_STACKS,
        [PMCD__REPORT__BY__MODULE] = PROFILE_STACKS,
        [PMCD__REPORT__BY__PROCESS] = PROFILE_TASKS,
        [PMCD__REPORT__BY__THREAD] = PROFILE_TASKS,
        [PMCD__REPORT__BY__CPU] = PROFILE_CPUS,
        [PMCD__REPORT__BY__CGROUP] = PROFILE_TASKS,
        [PMCD__REPORT__BY__COMM] = PROFILE_TASKS,
        [PMCD__REPORT__BY__LINE] = PROFILE_STACKS | PROFILE_LINES,
    };
    if ((unsigned)request->by >= LENGTH(details))
        return fail(query->error, ENOTSUP, "this version cannot report by that; upgrade it");
    CLEANUP(report_release) struct report report = {.by = request->by};
    TRY(profile_load(&report.profile, query, request->filter, details[request->by]));
    tally(&report);
    report.profile.summary.rows = report.rows.len;
    TRY(profile_send_summary(&report.profile));
    return send_rows(&report,
                     request->limit ? MIN(request->limit, report.rows.len) : report.rows.len);
}
