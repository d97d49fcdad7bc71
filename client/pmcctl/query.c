#include "pmcctl/commands.h"
#include "pmcctl/grid.h"
#include "pmcctl/json.h"

/* JSON and CSV are printed as they come, so that a result of any size needs little memory. */
struct printer {
    const struct options *options;
    struct answer header;
    size_t rows;
    struct error refusal;
};

static void print_csv_field(const Pmcd__Value *value, bool is_first)
{
    AUTO_BUFFER text = {0};
    value_format(value, !isatty(STDOUT_FILENO), &text);
    bool is_text = value->kind_case == PMCD__VALUE__KIND_TEXT;
    /* A spreadsheet would run a name such as =cmd() as a formula. */
    bool looks_like_formula = is_text && text.len && strchr("=+-@\t\r", text.at[0]);
    /* It may also split at a tab or a space, and so find one further in. */
    bool needs_quotes =
        is_text && (!text.len || looks_like_formula || strpbrk(text.at, ",;\"\r\n\t="));
    printf("%s%s%s", is_first ? "" : ",", needs_quotes ? "\"" : "", looks_like_formula ? "'" : "");
    for (const char *letter = text.at; *letter; letter++)
        fputs(*letter == '"' ? "\"\"" : (char[]){*letter, '\0'}, stdout);
    fputs(needs_quotes ? "\"" : "", stdout);
}

static void print_header(const struct printer *printer, const Pmcd__Columns *columns)
{
    if (printer->options->json) {
        fputs("{\"columns\":", stdout);
        json_write(json_of_texts(columns->names, columns->n_names), stdout);
        fputs(",\"rows\":[", stdout);
        return;
    }
    for (size_t i = 0; i < columns->n_names; i++)
        print_csv_field(&(Pmcd__Value){.kind_case = PMCD__VALUE__KIND_TEXT,
                                       .text = wire_bytes(columns->names[i])},
                        i == 0);
    putchar('\n');
}

static void print_row(struct printer *printer, const Pmcd__Row *row)
{
    if (printer->options->json) {
        fputs(printer->rows++ ? ",\n" : "", stdout);
        json_write(json_of_row(printer->header.columns, row), stdout);
        return;
    }
    for (size_t i = 0; i < row->n_values; i++)
        print_csv_field(row->values[i], i == 0);
    putchar('\n');
}

static int print_reply(void *context, const Pmcd__Reply *reply)
{
    struct printer *printer = context;
    if (reply->kind_case == PMCD__REPLY__KIND_COLUMNS) {
        if (printer->options->json)
            TRY(json_check_columns(reply->columns, &printer->refusal));
        print_header(printer, reply->columns);
        return answer_keep(&printer->header, reply);
    }
    for (size_t i = 0; reply->kind_case == PMCD__REPLY__KIND_ROWS && i < reply->rows->n_rows; i++) {
        if (!printer->header.columns ||
            reply->rows->rows[i]->n_values != printer->header.columns->n_names)
            return -EPROTO;
        print_row(printer, reply->rows->rows[i]);
    }
    return ferror(stdout) ? negative_errno() : 0;
}

static void print_aligned(const struct answer *answer)
{
    AUTO_GRID grid = {0};
    for (size_t i = 0; i < answer->columns->n_names; i++) {
        Pmcd__Value__KindCase kind =
            answer->rows.len ? answer->rows.at[0]->values[i]->kind_case : 0;
        grid_add_column(&grid, answer->columns->names[i],
                        kind == PMCD__VALUE__KIND_INTEGER || kind == PMCD__VALUE__KIND_REAL);
    }
    vec_each(row, &answer->rows) {
        for (size_t i = 0; i < (*row)->n_values; i++) {
            struct buffer text = {0};
            value_format((*row)->values[i], false, &text);
            grid_take(&grid, text.at);
        }
    }
    grid_print(&grid, stdout);
}

int command_query(struct options *options, struct error *error)
{
    Pmcd__Query query = PMCD__QUERY__INIT;
    query.sql = options->operands[0];
    const Pmcd__Request *request = WIRE_REQUEST(QUERY, query, &query);
    AUTO_SOURCE source = {0};
    TRY(source_open(&source, options, error));
    if (!options->json && !options->csv) {
        AUTO_ANSWER answer = {0};
        TRY(answer_fetch(&answer, &source, request, error));
        print_aligned(&answer);
        return 0;
    }
    struct printer printer = {.options = options};
    int result = source_call(&source, request, &(struct reply_sink){print_reply, &printer}, error);
    /* After a failure the document stays open, so that no script takes a part for the whole. */
    if (result == 0 && options->json)
        puts("]}");
    answer_release(&printer.header);
    if (printer.refusal.code)
        *error = printer.refusal;
    return result;
}
