#include "pmcctl/commands/commands.h"
#include "pmcctl/print/grid.h"
#include "pmcctl/print/json.h"

/* JSON and CSV are printed as they come, so that a result of any size needs little memory. */
struct printer {
    bool is_json, is_terminal;
    struct output *output;
    struct buffer pending;
    struct json_keys keys;
    size_t rows;
    struct error refusal;
};

static void add_csv_field(struct printer *printer, const Pmcd__Value *value, bool is_first)
{
    struct buffer *out = &printer->pending;
    AUTO_BUFFER text = {0};
    value_format(value, !printer->is_terminal, &text);
    bool is_text = value->kind_case == PMCD__VALUE__KIND_TEXT;
    /* A spreadsheet would run a name such as =cmd() as a formula. */
    bool looks_like_formula = is_text && text.len && strchr("=+-@\t\r", text.at[0]);
    /* It may also split at a tab or a space, and so find one further in. */
    bool needs_quotes =
        is_text && (!text.len || looks_like_formula || strpbrk(text.at, ",;\"\r\n\t="));
    buffer_printf(out, "%s%s%s", is_first ? "" : ",", needs_quotes ? "\"" : "",
                  looks_like_formula ? "'" : "");
    for (const char *letter = text.at; *letter; letter++) {
        if (*letter == '"')
            buffer_add(out, letter, 1);
        buffer_add(out, letter, 1);
    }
    buffer_add_text(out, needs_quotes ? "\"" : "");
}

static int add_header(struct printer *printer, const Pmcd__Columns *columns)
{
    if (printer->keys.at)
        return -EPROTO;
    printer->keys = json_keys_of(columns);
    if (printer->is_json) {
        TRY(json_check_columns(columns, &printer->refusal));
        CLEANUP(json_object_putp)
        json_object *names = json_of_texts(columns->names, columns->n_names);
        buffer_printf(&printer->pending, "{\"columns\":%s,\"rows\":[", json_text(names));
        return 0;
    }
    for (size_t i = 0; i < columns->n_names; i++)
        add_csv_field(printer,
                      &(Pmcd__Value){.kind_case = PMCD__VALUE__KIND_TEXT,
                                     .text = wire_bytes(columns->names[i])},
                      i == 0);
    buffer_add_text(&printer->pending, "\n");
    return 0;
}

static int add_row(struct printer *printer, const Pmcd__Row *row)
{
    if (!printer->keys.at || row->n_values != printer->keys.len)
        return -EPROTO;
    if (printer->is_json) {
        buffer_add_text(&printer->pending, printer->rows++ ? ",\n" : "");
        json_add_row(&printer->pending, &printer->keys, row);
        return 0;
    }
    for (size_t i = 0; i < row->n_values; i++)
        add_csv_field(printer, row->values[i], i == 0);
    buffer_add_text(&printer->pending, "\n");
    return 0;
}

static int print_reply(void *context, const Pmcd__Reply *reply)
{
    struct printer *printer = context;
    buffer_truncate(&printer->pending, 0);
    if (reply->kind_case == PMCD__REPLY__KIND_COLUMNS)
        TRY(add_header(printer, reply->columns));
    for (size_t i = 0; reply->kind_case == PMCD__REPLY__KIND_ROWS && i < reply->rows->n_rows; i++)
        TRY(add_row(printer, reply->rows->rows[i]));
    return output_write(printer->output, printer->pending.at, printer->pending.len);
}

static int print_streamed(struct source *source, const Pmcd__Request *request, bool is_json,
                          struct error *error)
{
    AUTO_OUTPUT(output);
    TRY(output_open(&output, NULL, false, error));
    struct printer printer = {is_json, isatty(STDOUT_FILENO), &output};
    int result = source_call(source, request, &(struct reply_sink){print_reply, &printer}, error);
    buffer_free(&printer.pending);
    json_keys_release(&printer.keys);
    if (printer.refusal.code)
        *error = printer.refusal;
    /* After a failure the document stays open, so that no script takes a part for the whole. */
    TRY(output_check(&output, error) ?: result);
    if (is_json)
        output_write(&output, "]}\n", 3);
    return output_finish(&output, error);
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
    if (options->json || options->csv)
        return print_streamed(&source, request, options->json, error);
    AUTO_ANSWER answer = {0};
    TRY(answer_fetch(&answer, &source, request, error));
    print_aligned(&answer);
    return 0;
}
