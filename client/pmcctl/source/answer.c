#include "pmcctl/source/answer.h"

#include "base/name.h"

int answer_keep(void *context, const Pmcd__Reply *reply)
{
    struct answer *answer = context;
    Pmcd__Reply *copy = mem_checked(wire_copy(&reply->base));
    vec_add(&answer->replies, copy);
    switch (copy->kind_case) {
    case PMCD__REPLY__KIND_RECORDING:
        answer->recording = copy->recording;
        break;

    case PMCD__REPLY__KIND_STATUS:
        answer->status = copy->status;
        break;
    case PMCD__REPLY__KIND_SUMMARY:
        answer->summary = copy->summary->recording ? copy->summary : NULL;
        break;
    case PMCD__REPLY__KIND_BASE_SUMMARY:
        answer->base_summary = copy->base_summary->recording ? copy->base_summary : NULL;
        break;
    case PMCD__REPLY__KIND_COLUMNS:
        answer->columns = copy->columns;
        answer->rows.len = 0;
        break;
    case PMCD__REPLY__KIND_ROWS:
        for (size_t i = 0; i < copy->rows->n_rows; i++) {
            if (!answer->columns || copy->rows->rows[i]->n_values != answer->columns->n_names)
                return -EPROTO;
            vec_add(&answer->rows, copy->rows->rows[i]);
        }
        break;
    default:
        break;
    }
    return 0;
}

static bool is_complete(const struct answer *answer, const Pmcd__Request *request)
{
    switch (request->kind_case) {
    case PMCD__REQUEST__KIND_START:
    case PMCD__REQUEST__KIND_STOP:
    case PMCD__REQUEST__KIND_REMOVE:
        return answer->recording;
    case PMCD__REQUEST__KIND_RESOLVE:
        return answer->recording && answer->columns;
    case PMCD__REQUEST__KIND_STATUS:
        return answer->status;
    case PMCD__REQUEST__KIND_REPORT:
    case PMCD__REQUEST__KIND_CODE:
    case PMCD__REQUEST__KIND_PS:
    case PMCD__REQUEST__KIND_LOSSES:
    case PMCD__REQUEST__KIND_STACKS:
    case PMCD__REQUEST__KIND_CHANGES:
    case PMCD__REQUEST__KIND_COUNTS:
        return answer->summary && answer->columns;
    case PMCD__REQUEST__KIND_TREE:
        return (answer->base_summary || !request->tree->base_filter) && answer->summary &&
               answer->columns;
    case PMCD__REQUEST__KIND_DIFF:
        return answer->base_summary && answer->summary && answer->columns;
    default:
        return answer->columns;
    }
}

int answer_check(const struct answer *answer, const Pmcd__Request *request, struct error *error)
{
    if (!is_complete(answer, request))
        return fail(error, EPROTO,
                    "the daemon's answer is incomplete" CURE
                    "check that its version matches pmcctl's");
    return 0;
}

int answer_fetch(struct answer *answer, struct source *source, const Pmcd__Request *request,
                 struct error *error)
{
    TRY(source_call(source, request, &(struct reply_sink){answer_keep, answer}, error));
    return answer_check(answer, request, error);
}

void answer_release(struct answer *answer)
{
    vec_each(reply, &answer->replies)
        wire_free_reply(*reply);
    vec_free(&answer->replies);
    vec_free(&answer->rows);
    *answer = (struct answer){0};
}

/* SIZE_MAX if there is none. */
static size_t find_column(const struct answer *answer, const char *column)
{
    for (size_t i = 0; answer->columns && i < answer->columns->n_names; i++)
        if (strcmp(answer->columns->names[i], column) == 0)
            return i;
    return SIZE_MAX;
}

bool answer_has_column(const struct answer *answer, const char *column)
{
    return find_column(answer, column) != SIZE_MAX;
}

void answer_set_integer(struct answer *answer, const Pmcd__Row *row, const char *column,
                        int64_t integer)
{
    size_t at = find_column(answer, column);
    if (at < row->n_values && row->values[at]->kind_case <= PMCD__VALUE__KIND_INTEGER) {
        row->values[at]->kind_case = PMCD__VALUE__KIND_INTEGER;
        row->values[at]->integer = integer;
    }
}

const Pmcd__Value *answer_value(const struct answer *answer, const Pmcd__Row *row,
                                const char *column)
{
    size_t at = find_column(answer, column);
    return at < row->n_values && row->values[at]->kind_case != PMCD__VALUE__KIND__NOT_SET
               ? row->values[at]
               : NULL;
}

int64_t answer_integer(const struct answer *answer, const Pmcd__Row *row, const char *column)
{
    const Pmcd__Value *value = answer_value(answer, row, column);
    return value && value->kind_case == PMCD__VALUE__KIND_INTEGER ? value->integer : 0;
}

double answer_real(const struct answer *answer, const Pmcd__Row *row, const char *column)
{
    const Pmcd__Value *value = answer_value(answer, row, column);
    return value && value->kind_case == PMCD__VALUE__KIND_REAL ? value->real : 0;
}

char *answer_text(const struct answer *answer, const Pmcd__Row *row, const char *column)
{
    struct buffer text = {0};
    value_format(answer_value(answer, row, column), false, &text);
    return text.at;
}

char *answer_name_with_file(const struct answer *answer, const Pmcd__Row *row, size_t file_width)
{
    AUTO_FREE char *name = answer_text(answer, row, "name"),
                   *module = answer_text(answer, row, "module"),
                   *language = answer_text(answer, row, "language");
    return name_with_file(name, module, language, file_width);
}
