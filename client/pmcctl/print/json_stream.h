/*
 * A JSON object on stdout whose tables are written as their rows arrive, so that any size needs
 * little memory. After a failure it stays open, so that no script takes a part for the whole.
 */
#pragma once

#include "pmcctl/print/output.h"
#include "pmcctl/source/answer.h"

struct json_stream {
    struct output output;
    struct buffer pending;
    bool has_members;
};

#define AUTO_JSON_STREAM(name) \
    CLEANUP(json_stream_release) struct json_stream name = {.output.fd = -1}

/* The members that go before a table, from the replies that came before it. NULL drops the table.
 */
typedef json_object *json_head(const struct answer *answer);

int json_stream_open(struct json_stream *stream, struct error *error);
/* Takes over the object. */
void json_stream_add_members(struct json_stream *stream, json_object *object);
/* From a small table that has been gathered. */
void json_stream_add_table(struct json_stream *stream, const char *key,
                           const struct answer *answer);
/* As answer_fetch, but the rows go to the stream and not into `answer`. `head` may be NULL. */
int json_stream_fetch_table(struct json_stream *stream, const char *key, json_head *head,
                            struct answer *answer, struct source *source,
                            const Pmcd__Request *request, struct error *error);
int json_stream_finish(struct json_stream *stream, struct error *error);
void json_stream_release(struct json_stream *stream);

/* All of that for the usual object: a head, and the request's table as "rows". */
int json_stream_request(json_head *head, struct answer *answer, struct source *source,
                        const Pmcd__Request *request, struct error *error);
/* The usual head. */
json_object *json_head_of_summary(const struct answer *answer);
