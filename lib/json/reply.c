#include "json/reply.h"

#include <math.h>

#include "base/mem.h"
#include "base/text.h"

void json_put_integer(json_object *object, const char *key, int64_t integer)
{
    json_object_object_add(object, key, mem_checked(json_object_new_int64(integer)));
}

static json_object *json_of_text(const char *text)
{
    AUTO_FREE char *clean = text_clean(text);
    return mem_checked(json_object_new_string(clean));
}

void json_put_text(json_object *object, const char *key, const char *text)
{
    json_object_object_add(object, key, text && *text ? json_of_text(text) : NULL);
}

json_object *json_of_texts(char *const *texts, size_t count)
{
    json_object *array = mem_checked(json_object_new_array());
    for (size_t i = 0; i < count; i++)
        json_object_array_add(array, json_of_text(texts[i]));
    return array;
}

json_object *json_of_recording(const Pmcd__Recording *recording)
{
    json_object *object = mem_checked(json_object_new_object());
    json_put_integer(object, "id", recording->id);
    json_put_text(object, "name", recording->name);
    json_put_text(object, "kind", recording->kind);
    json_put_text(object, "state", recording->state);
    json_put_text(object, "target", recording->target);
    json_object_object_add(object, "events", json_of_texts(recording->events, recording->n_events));
    json_put_integer(object, "started_ns", recording->started_ns);
    json_object_object_add(
        object, "stopped_ns",
        recording->stopped_ns ? mem_checked(json_object_new_int64(recording->stopped_ns)) : NULL);
    json_put_integer(object, "samples", (int64_t)recording->samples);
    json_put_integer(object, "lost", (int64_t)recording->lost);
    json_put_integer(object, "truncated", (int64_t)recording->truncated);
    json_object_object_add(object, "persistent", json_object_new_boolean(recording->persistent));
    json_put_text(object, "tracking", recording->tracking);
    json_put_text(object, "capture", recording->capture);
    json_put_text(object, "end_reason", recording->end_reason);
    json_object_object_add(object, "notices",
                           json_of_texts(recording->notices, recording->n_notices));
    return object;
}

void json_put_gaps(json_object *object, const Pmcd__Summary *summary)
{
    int64_t expired_ns = summary->recording->expired_ns;
    json_put_integer(object, "gap_ns", summary->gap_ns);
    json_object_object_add(object, "expired_ns",
                           expired_ns ? mem_checked(json_object_new_int64(expired_ns)) : NULL);
}

static void put_history(json_object *object, const Pmcd__Summary *summary)
{
    json_put_integer(object, "resolution_ns", summary->resolution_ns);
    if (summary->recording->history_ns)
        json_put_integer(object, "history_ns", summary->recording->history_ns);
    if (summary->folded_weight)
        json_put_integer(object, "folded_weight", (int64_t)summary->folded_weight);
    if (*summary->needs_samples)
        json_put_text(object, "needs_samples", summary->needs_samples);
    if (!summary->n_bursts)
        return;
    json_object *bursts = mem_checked(json_object_new_array());
    for (size_t i = 0; i < summary->n_bursts; i++) {
        json_object *burst = mem_checked(json_object_new_object());
        json_put_integer(burst, "start_ns", summary->bursts[i]->start_ns);
        json_put_integer(burst, "end_ns", summary->bursts[i]->end_ns);
        json_put_integer(burst, "frequency", (int64_t)summary->bursts[i]->frequency);
        json_put_text(burst, "cause", summary->bursts[i]->cause);
        json_object_array_add(bursts, burst);
    }
    json_object_object_add(object, "bursts", bursts);
}

json_object *json_of_summary(const Pmcd__Summary *summary)
{
    json_object *object = mem_checked(json_object_new_object());
    json_put_integer(object, "recording", summary->recording->id);
    json_put_text(object, "event", summary->event);
    json_put_text(object, "unit", summary->unit);
    json_put_text(object, "frames", summary->frames);
    json_put_integer(object, "total", (int64_t)summary->total);
    json_put_integer(object, "samples", (int64_t)summary->samples);
    json_put_integer(object, "lost", (int64_t)summary->lost);
    json_put_integer(object, "truncated", (int64_t)summary->truncated);
    json_put_integer(object, "truncated_weight", (int64_t)summary->truncated_weight);
    json_put_integer(object, "since_ns", summary->since_ns);
    json_put_integer(object, "until_ns", summary->until_ns);
    json_put_gaps(object, summary);
    put_history(object, summary);
    if (summary->step_ns)
        json_put_integer(object, "step_ns", summary->step_ns);
    if (summary->unfocused_total)
        json_put_integer(object, "unfocused_total", (int64_t)summary->unfocused_total);
    if (summary->lost_around)
        json_put_integer(object, "lost_around", (int64_t)summary->lost_around);
    if (summary->base_scale)
        json_object_object_add(object, "base_scale", json_object_new_double(summary->base_scale));
    if (summary->recording->command_case)
        json_put_integer(object, "exit_code", summary->recording->exit_code);
    if (*summary->hint)
        json_put_text(object, "hint", summary->hint);
    json_object_object_add(
        object, "notices",
        json_of_texts(summary->recording->notices, summary->recording->n_notices));
    return object;
}

json_object *json_of_value(const Pmcd__Value *value)
{
    if (value->kind_case == PMCD__VALUE__KIND_INTEGER)
        return mem_checked(json_object_new_int64(value->integer));
    if (value->kind_case == PMCD__VALUE__KIND_REAL)
        return isfinite(value->real) ? mem_checked(json_object_new_double(value->real)) : NULL;
    if (value->kind_case == PMCD__VALUE__KIND__NOT_SET)
        return NULL;
    AUTO_BUFFER text = {0};
    value_format(value, true, &text);
    return mem_checked(json_object_new_string(text.at));
}

static bool needs_no_escape(ProtobufCBinaryData text)
{
    for (size_t i = 0; i < text.len; i++)
        if (text.data[i] < ' ' || text.data[i] > '~' || text.data[i] == '"' || text.data[i] == '\\')
            return false;
    return true;
}

/* The common kinds go without json-c's objects, which would cost a flame graph a tenth of its time.
 */
void json_add_value(struct buffer *out, const Pmcd__Value *value)
{
    if (value->kind_case == PMCD__VALUE__KIND_INTEGER) {
        value_format(value, true, out);
    } else if (value->kind_case == PMCD__VALUE__KIND_TEXT && needs_no_escape(value->text)) {
        buffer_add_text(out, "\"");
        buffer_add(out, value->text.data, value->text.len);
        buffer_add_text(out, "\"");
    } else {
        CLEANUP(json_object_putp) json_object *object = json_of_value(value);
        buffer_add_text(out, json_text(object));
    }
}

void json_add_text(struct buffer *out, const char *text)
{
    json_add_value(out,
                   &(Pmcd__Value){.kind_case = PMCD__VALUE__KIND_TEXT, .text = wire_bytes(text)});
}

int json_check_columns(const Pmcd__Columns *columns, struct error *error)
{
    for (size_t i = 0; i < columns->n_names; i++)
        for (size_t j = 0; j < i; j++)
            if (strcmp(columns->names[i], columns->names[j]) == 0)
                return fail(error, EINVAL,
                            "two columns are named '%.40s'" CURE "rename one with AS",
                            columns->names[i]);
    return 0;
}

struct json_keys json_keys_of(const Pmcd__Columns *columns)
{
    struct json_keys keys = {mem_zeroed(columns->n_names, sizeof(char *)), columns->n_names};
    for (size_t i = 0; i < keys.len; i++)
        keys.at[i] = json_key(columns->names[i]);
    return keys;
}

void json_keys_release(struct json_keys *keys)
{
    for (size_t i = 0; i < keys->len; i++)
        free(keys->at[i]);
    free(keys->at);
}

void json_add_row(struct buffer *out, const struct json_keys *keys, const Pmcd__Row *row)
{
    buffer_add_text(out, "{");
    for (size_t i = 0; i < keys->len; i++) {
        buffer_add_text(out, i ? "," : "");
        buffer_add_text(out, keys->at[i]);
        json_add_value(out, row->values[i]);
    }
    buffer_add_text(out, "}");
}

const char *json_text(json_object *object)
{
    return mem_checked((char *)json_object_to_json_string_ext(
        object, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE));
}

char *json_key(const char *name)
{
    CLEANUP(json_object_putp) json_object *text = mem_checked(json_object_new_string(name));
    return mem_printf("%s:", json_text(text));
}

void value_format(const Pmcd__Value *value, bool raw, struct buffer *out)
{
    buffer_extend(out, 0);
    switch (value ? value->kind_case : PMCD__VALUE__KIND__NOT_SET) {
    case PMCD__VALUE__KIND_INTEGER:
        buffer_printf(out, "%lld", (long long)value->integer);
        break;
    case PMCD__VALUE__KIND_REAL:
        buffer_printf(out, "%.15g", value->real);
        break;
    case PMCD__VALUE__KIND_TEXT:
        if (value->text.len)
            (raw ? text_add_utf8 : text_add_clean)(out, value->text.data, value->text.len);
        break;
    case PMCD__VALUE__KIND_BLOB:
        for (size_t i = 0; i < value->blob.len; i++)
            buffer_printf(out, "%02x", value->blob.data[i]);
        break;
    default:
        break;
    }
}
