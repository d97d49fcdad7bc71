#include "web/response.h"

#include "base/clock.h"
#include "base/intern.h"
#include "base/name.h"
#include "base/text.h"
#include "serve/serve.h"
#include "web/route.h"

struct column {
    char *key, *twin; /* as JSON, with the colon; `twin` may be NULL */
    bool is_name;
};

struct table {
    struct response *response;
    json_object *head, *base;
    VEC(struct column) columns;
    uint64_t rows;
    struct intern names; /* with `with_forms` */
    struct error refusal;
};

static bool is_moment(const char *column)
{
    static const char *const moments[] = {"time_ns",    "begin_ns",   "end_ns",
                                          "started_ns", "stopped_ns", "ended_ns",
                                          "expired_ns", "updated_ns", "history_ns"};
    for (size_t i = 0; i < LENGTH(moments); i++)
        if (text_equal(column, moments[i]))
            return true;
    return false;
}

static void begin_rows(struct table *table, const Pmcd__Columns *columns)
{
    const struct response *response = table->response;
    table->head = table->head ?: json_object_new_object();
    if (table->base)
        json_object_object_add(table->head, "base", TAKE(table->base));
    if (response->with_time)
        json_put_integer(table->head, "now_ms", clock_unix() / MILLISECOND);
    if (response->with_columns)
        json_object_object_add(table->head, "columns",
                               json_of_texts(columns->names, columns->n_names));
    const char *head = json_text(table->head);
    buffer_printf(&response->body->pending, "%.*s%s\"rows\":[", (int)strlen(head) - 1, head,
                  strlen(head) > 2 ? "," : "");
    for (size_t i = 0; i < columns->n_names; i++) {
        const char *name = columns->names[i];
        for (const char *const *pair = response->renamed; pair && *pair; pair += 2)
            name = strcmp(pair[0], columns->names[i]) == 0 ? pair[1] : name;
        /* JavaScript's numbers cannot hold the nanoseconds, and dashboards want milliseconds. */
        bool is_time = !response->with_columns && is_moment(name);
        vec_add(&table->columns,
                {json_key(name),
                 is_time ? mem_printf("\"%.*sms\":", (int)strlen(name) - 2, name) : NULL,
                 text_equal(columns->names[i], "name")});
    }
}

/* Not through a double, which would put a step's start or a recording's end on the wrong side. */
static void add_twin(struct buffer *body, const struct column *column, int64_t ns)
{
    buffer_printf(body, ns % MILLISECOND ? ",%s%lld.%06lld" : ",%s%lld", column->twin,
                  (long long)(ns / MILLISECOND), llabs(ns % MILLISECOND));
}

static void add_row(struct table *table, const Pmcd__Row *row)
{
    struct buffer *body = &table->response->body->pending;
    buffer_add_text(body, table->rows++ ? ",\n{" : "\n{");
    for (size_t i = 0; i < row->n_values; i++) {
        const struct column *column = &table->columns.at[i];
        const Pmcd__Value *value = row->values[i];
        buffer_add_text(body, i ? "," : "");
        buffer_add_text(body, column->key);
        json_add_value(body, value);
        if (column->is_name && table->response->with_forms &&
            value->kind_case == PMCD__VALUE__KIND_TEXT)
            intern_bytes(&table->names, value->text.data, value->text.len);
        if (column->twin && value->kind_case == PMCD__VALUE__KIND_INTEGER)
            add_twin(body, column, value->integer);
        else if (column->twin)
            buffer_printf(body, ",%snull", column->twin);
    }
    buffer_add_text(body, "}");
}

static json_object *head_of(const Pmcd__Summary *summary)
{
    json_object *head = json_of_summary(summary);
    if (summary->rows)
        json_put_integer(head, "all_rows", (int64_t)summary->rows);
    if (summary->counted_ns)
        json_put_integer(head, "counted_ns", summary->counted_ns);
    if (summary->least_share)
        json_object_object_add(head, "least_share", json_object_new_double(summary->least_share));
    return head;
}

static int take_reply(void *context, const Pmcd__Reply *reply)
{
    struct table *table = context;
    const struct response *response = table->response;
    if (reply->kind_case == PMCD__REPLY__KIND_COLUMNS)
        TRY(json_check_columns(reply->columns, &table->refusal));
    if (reply->kind_case == PMCD__REPLY__KIND_SUMMARY)
        table->head = head_of(reply->summary);
    else if (reply->kind_case == PMCD__REPLY__KIND_BASE_SUMMARY)
        table->base = head_of(reply->base_summary);
    else if (reply->kind_case == PMCD__REPLY__KIND_COLUMNS)
        begin_rows(table, reply->columns);
    else if (reply->kind_case == PMCD__REPLY__KIND_DATA)
        buffer_add(&response->body->pending, reply->data.data, reply->data.len);
    for (size_t i = 0; reply->kind_case == PMCD__REPLY__KIND_ROWS && i < reply->rows->n_rows; i++)
        add_row(table, reply->rows->rows[i]);
    /* A part of the answer would pass for the whole. */
    if (table->rows > response->settings->most_rows)
        return fail(&table->refusal, EMSGSIZE,
                    "the answer has more than %s rows" CURE "narrow it, or raise --max-rows",
                    units_count((int64_t)response->settings->most_rows).text);
    if (response->body->passed + response->body->pending.len > ROUTE_LARGEST_BODY)
        return fail(&table->refusal, EMSGSIZE, "the answer is larger than %s" CURE "narrow it",
                    units_bytes(ROUTE_LARGEST_BODY).text);
    return body_flush(response->body);
}

/* They only help to show the rows, so those for which there is no room are left out. */
static int add_forms(const struct table *table)
{
    struct body *body = table->response->body;
    const char *comma = "";
    buffer_add_text(&body->pending, ",\"forms\":[");
    vec_each(name, &table->names.items) {
        bool has_room = body->passed + body->pending.len < ROUTE_LARGEST_BODY - (1 << 20);
        AUTO_FREE char *forms = has_room ? name_forms(name->bytes) : NULL;
        if (!forms)
            continue;
        AUTO_FREE char *lines = mem_printf("%s\n%s", name->bytes, forms);
        buffer_printf(&body->pending, "%s\n", comma);
        json_add_text(&body->pending, lines);
        comma = ",";
        TRY(body_flush(body));
    }
    buffer_add_text(&body->pending, "]");
    return 0;
}

static int end_table(const struct table *table)
{
    struct buffer *out = &table->response->body->pending;
    buffer_add_text(out, "\n]");
    if (table->response->with_forms)
        TRY(add_forms(table));
    buffer_add_text(out, "}\n");
    return 0;
}

static int respond(struct response *response, const Pmcd__Request *request, bool is_table)
{
    const struct query *query = &response->query;
    struct table table = {response};
    int result = serve_request(query->db, request, query->caller,
                               &(struct reply_sink){take_reply, &table}, query->error);
    if (result == 0 && is_table)
        result = end_table(&table);
    if (table.refusal.code)
        *query->error = table.refusal;
    json_object_put(table.head);
    json_object_put(table.base);
    vec_each(column, &table.columns) {
        free(column->key);
        free(column->twin);
    }
    vec_free(&table.columns);
    intern_free(&table.names);
    return result;
}

int response_of_data(struct response *response, const Pmcd__Request *request)
{
    return respond(response, request, false);
}

int response_of_table(struct response *response, const Pmcd__Request *request)
{
    return respond(response, request, true);
}
