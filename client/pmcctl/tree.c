/* Call trees as text. Only a fork in the tree indents, so that deep stacks fit the screen. */
#include "base/name.h"
#include "base/text.h"
#include "pmcctl/commands.h"
#include "pmcctl/grid.h"
#include "pmcctl/json.h"
#include "pmcctl/summary.h"

enum { USUAL_WIDTH = 80, SHARE_WIDTH = 8, STEP = 3, NARROWEST_NAME = 34 };

struct branch {
    uint32_t level, siblings; /* with itself */
    bool is_last;
};

/* Rows come depth first, so from the end each one has already met its later siblings. */
static struct branch *find_branches(const struct answer *answer)
{
    size_t count = answer->rows.len;
    struct branch *branches = mem_zeroed(count, sizeof(*branches));
    AUTO_FREE uint32_t *later = mem_zeroed(count + 2, sizeof(*later));
    for (size_t i = count; i--;) {
        uint32_t level = MIN((uint64_t)answer_integer(answer, answer->rows.at[i], "level"), i);
        branches[i] = (struct branch){level, ++later[level], later[level] == 1};
        later[level + 1] = 0;
    }
    for (size_t i = 0; i < count; i++) {
        bool is_first = !i || branches[i].level > branches[i - 1].level;
        branches[i].siblings = later[branches[i].level] =
            is_first ? branches[i].siblings : later[branches[i].level];
    }
    return branches;
}

static void print_row(const struct answer *answer, const Pmcd__Row *row, const char *lines,
                      size_t width, bool has_self)
{
    double whole = (double)MAX(answer->summary->total, 1) / 100;
    int64_t self = has_self ? answer_integer(answer, row, "self") : 0;
    printf("%5.1f%%  ", (double)answer_integer(answer, row, "total") / whole);
    if (has_self)
        printf(self ? "%5.1f%%  " : "        ", (double)self / whole);
    size_t room = width - MIN(width, (has_self ? 2 : 1) * (size_t)SHARE_WIDTH), hidden = 0;
    while (strlen(lines) > 2 * (size_t)STEP && strlen(lines) + NARROWEST_NAME > room) {
        lines += STEP;
        hidden++;
    }
    AUTO_FREE char *indent =
        hidden ? mem_printf("%-*zu%s", STEP, hidden + 1, lines + STEP) : mem_strdup(lines);
    AUTO_FREE char *name = answer_text(answer, row, "name"),
                   *kind = answer_text(answer, row, "kind");
    AUTO_FREE char *mark =
        mem_printf("%s%s",
                   strcmp(kind, "kernel") == 0   ? " [k]"
                   : strcmp(kind, "thread") == 0 ? " [thread]"
                                                 : "",
                   answer_integer(answer, row, "recursive") ? " [recursive]" : "");
    AUTO_FREE char *shorter =
        name_shorten(name, MAX(room - MIN(room, strlen(indent) + strlen(mark)), 16));
    printf("%s%s%s\n", indent, shorter, mark);
}

static void print_tree(const struct answer *answer, size_t width, bool is_of_callers)
{
    puts(is_of_callers ? "\n TOTAL  FUNCTION, AND BELOW IT ITS CALLERS"
                       : "\n TOTAL    SELF  FUNCTION, AND BELOW IT WHAT IT CALLS");
    AUTO_FREE struct branch *branches = find_branches(answer);
    AUTO_FREE size_t *lengths =
        mem_zeroed(answer->rows.len + 1, sizeof(*lengths)); /* of `lines`, by level */
    AUTO_BUFFER lines = {0};
    for (size_t i = 1; i < answer->rows.len; i++) {
        struct branch branch = branches[i];
        size_t start = MIN(lengths[branch.level], lines.len);
        bool forks = branch.siblings > 1;
        buffer_truncate(&lines, start);
        buffer_add_text(&lines, !forks ? "" : branch.is_last ? "`- " : "|- ");
        print_row(answer, answer->rows.at[i], buffer_text(&lines), width, !is_of_callers);
        buffer_truncate(&lines, start);
        buffer_add_text(&lines, !forks ? "" : branch.is_last ? "   " : "|  ");
        lengths[branch.level + 1] = lines.len;
    }
}

int report_tree(struct options *options, struct error *error)
{
    if (options->by || (options->tree && options->callers) || text_equal(options->callers, ""))
        return fail_usage(error, "give one of --by WHAT, --tree and --callers FUNCTION");
    double percent = options->min_percent >= 0              ? options->min_percent
                     : options->json || options->limit >= 0 ? 0
                                                            : 1;
    Pmcd__Tree request = PMCD__TREE__INIT;
    request.filter = &options->filter;
    request.callers = wire_bytes(options->callers);
    request.by_thread = true;
    request.fold = !options->json;
    request.least_share = percent / 100;
    request.limit =
        options->limit > 0 ? MIN(options->limit + 1, UINT32_MAX) : 0; /* the root is not shown */
    AUTO_SOURCE source = {0};
    AUTO_ANSWER answer = {0};
    TRY(source_open(&source, options, error));
    TRY(answer_fetch(&answer, &source, WIRE_REQUEST(TREE, tree, &request), error));
    if (options->json) {
        json_print_with_rows(json_of_summary(answer.summary), &answer);
    } else {
        summary_print(answer.summary);
        if (answer.rows.len > 1)
            print_tree(&answer, options->wide ? SIZE_MAX / 2 : screen_width(USUAL_WIDTH),
                       options->callers);
        if (answer.summary->rows > answer.rows.len)
            printf("(%s more; --limit 0 shows all)\n",
                   units_count((int64_t)(answer.summary->rows - answer.rows.len)).text);
        else if (percent && answer.summary->samples)
            printf("(branches under %.3g%%%s are left out; --min 0 shows all)\n", percent,
                   options->callers ? " of its total" : "");
    }
    summary_note_other_events(answer.summary, &options->filter);
    summary_advise(answer.summary);
    return 0;
}
