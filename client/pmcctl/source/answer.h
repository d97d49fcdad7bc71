/* The replies to one request, gathered. */
#pragma once

#include "pmcctl/source/source.h"
#include "json/reply.h"

/* Empty when zeroed. Each pointer is to the latest of its kind, or NULL. */
struct answer {
    VEC(Pmcd__Reply *) replies;
    const Pmcd__Recording *recording;
    const Pmcd__Status *status;
    const Pmcd__Summary *summary, *base_summary;
    const Pmcd__Columns *columns;
    VEC(const Pmcd__Row *) rows;
};

#define AUTO_ANSWER CLEANUP(answer_release) struct answer

int answer_fetch(struct answer *answer, struct source *source, const Pmcd__Request *request,
                 struct error *error);
/* Fails unless it has every kind of reply that the request should get. */
int answer_check(const struct answer *answer, const Pmcd__Request *request, struct error *error);
/* A reply_sink's function, with the answer as its context. */
int answer_keep(void *context, const Pmcd__Reply *reply);
void answer_release(struct answer *answer);

bool answer_has_column(const struct answer *answer, const char *column);
void answer_set_integer(struct answer *answer, const Pmcd__Row *row, const char *column,
                        int64_t integer);
/* NULL if the column is absent or the value is NULL. */
const Pmcd__Value *answer_value(const struct answer *answer, const Pmcd__Row *row,
                                const char *column);
int64_t answer_integer(const struct answer *answer, const Pmcd__Row *row, const char *column);
double answer_real(const struct answer *answer, const Pmcd__Row *row, const char *column);
/* As clean text, to be freed; "" for NULL. */
char *answer_text(const struct answer *answer, const Pmcd__Row *row, const char *column);
/* Likewise: the row's `name`, with an application function's file in at most that many columns. */
char *answer_name_with_file(const struct answer *answer, const Pmcd__Row *row, size_t file_width);
