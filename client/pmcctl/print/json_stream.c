#include "pmcctl/print/json_stream.h"

struct fetching {
    struct json_stream *stream;
    const char *key;
    json_head *head;
    struct answer *answer;
    struct json_keys keys; /* empty while no table is being written */
    size_t rows;
};

int json_stream_open(struct json_stream *stream, struct error *error)
{
    return output_open(&stream->output, NULL, false, error);
}

static void begin_member(struct json_stream *stream)
{
    buffer_add_text(&stream->pending, stream->has_members ? "," : "{");
    stream->has_members = true;
}

void json_stream_add_members(struct json_stream *stream, json_object *object)
{
    if (json_object_object_length(object)) {
        const char *text = json_text(object);
        begin_member(stream);
        buffer_add(&stream->pending, text + 1, strlen(text) - 2);
    }
    json_object_put(object);
}

static void begin_table(struct json_stream *stream, const char *key)
{
    begin_member(stream);
    buffer_printf(&stream->pending, "\"%s\":[", key);
}

static int flush(struct json_stream *stream)
{
    int result = output_write(&stream->output, stream->pending.at, stream->pending.len);
    buffer_truncate(&stream->pending, 0);
    return result;
}

void json_stream_add_table(struct json_stream *stream, const char *key, const struct answer *answer)
{
    CLEANUP(json_keys_release) struct json_keys keys = json_keys_of(answer->columns);
    begin_table(stream, key);
    vec_each(row, &answer->rows) {
        buffer_add_text(&stream->pending, row == answer->rows.at ? "" : ",");
        json_add_row(&stream->pending, &keys, *row);
    }
    buffer_add_text(&stream->pending, "]");
}

static int take_reply(void *context, const Pmcd__Reply *reply)
{
    struct fetching *fetching = context;
    struct json_stream *stream = fetching->stream;
    if (reply->kind_case != PMCD__REPLY__KIND_ROWS)
        TRY(answer_keep(fetching->answer, reply));
    if (reply->kind_case == PMCD__REPLY__KIND_COLUMNS) {
        if (fetching->keys.len)
            return -EPROTO;
        json_object *head = fetching->head ? fetching->head(fetching->answer) : NULL;
        if (fetching->head && !head)
            return 0;
        if (head)
            json_stream_add_members(stream, head);
        begin_table(stream, fetching->key);
        fetching->keys = json_keys_of(reply->columns);
    }
    if (reply->kind_case != PMCD__REPLY__KIND_ROWS || !fetching->keys.len)
        return 0;
    for (size_t i = 0; i < reply->rows->n_rows; i++) {
        if (reply->rows->rows[i]->n_values != fetching->keys.len)
            return -EPROTO;
        buffer_add_text(&stream->pending, fetching->rows++ ? "," : "");
        json_add_row(&stream->pending, &fetching->keys, reply->rows->rows[i]);
    }
    return flush(stream);
}

int json_stream_fetch_table(struct json_stream *stream, const char *key, json_head *head,
                            struct answer *answer, struct source *source,
                            const Pmcd__Request *request, struct error *error)
{
    struct fetching fetching = {stream, key, head, answer};
    int result = source_call(source, request, &(struct reply_sink){take_reply, &fetching}, error);
    if (fetching.keys.len)
        buffer_add_text(&stream->pending, "]");
    json_keys_release(&fetching.keys);
    TRY(output_check(&stream->output, error));
    return result ?: answer_check(answer, request, error);
}

int json_stream_finish(struct json_stream *stream, struct error *error)
{
    if (stream->has_members)
        buffer_add_text(&stream->pending, "}\n");
    flush(stream);
    return output_finish(&stream->output, error);
}

void json_stream_release(struct json_stream *stream)
{
    output_close(&stream->output);
    buffer_free(&stream->pending);
}

int json_stream_request(json_head *head, struct answer *answer, struct source *source,
                        const Pmcd__Request *request, struct error *error)
{
    AUTO_JSON_STREAM(stream);
    TRY(json_stream_open(&stream, error));
    TRY(json_stream_fetch_table(&stream, "rows", head, answer, source, request, error));
    return json_stream_finish(&stream, error);
}

json_object *json_head_of_summary(const struct answer *answer)
{
    return answer->summary ? json_of_summary(answer->summary) : NULL;
}
