#include "pmu/fields.h"

#include <json-c/json.h>
#include <stdio.h>

#include "base/text.h"
#include "pmu/tracepoint.h"

enum { MOST_FIELDS = 8, LONGEST_TEXT = 96 };
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

struct declared {
    struct event_field field;
    bool is_shown;         /* it is a number or a text */
    bool points_to_a_text; /* which the kernel would read for a filter */
};
typedef VEC(struct declared) declared_list;

static void declared_list_free(declared_list *list)
{
    vec_free(list);
}

/* Such as "field:char comm[16];  offset:8;  size:16;  signed:0;". */
static void add_declared(declared_list *list, char *line)
{
    char *type = strstr(line, "field:"), *end = type ? strchr(type, ';') : NULL;
    const char *offset = end ? strstr(end, "offset:") : NULL,
               *size = end ? strstr(end, "size:") : NULL;
    if (!offset || !size)
        return;
    bool is_signed = strstr(end, "signed:1"), is_array = end[-1] == ']';
    struct declared declared = {{.offset = strtoul(offset + strlen("offset:"), NULL, 10),
                                 .size = strtoul(size + strlen("size:"), NULL, 10)}};
    *end = '\0';
    char *name = end = (is_array ? strrchr(type, '[') : NULL) ?: end;
    while (name > type && strchr(NAME_LETTERS, name[-1]))
        name--;
    snprintf(declared.field.name, sizeof(declared.field.name), "%.*s", (int)(end - name), name);
    *name = '\0';

    bool is_text = strstr(type, "char") && !strstr(type, "unsigned char"),
         is_elsewhere = strstr(type, "_loc ");
    declared.points_to_a_text = strstr(type, "char") && strchr(type, '*');
    declared.field.kind = is_elsewhere ? FIELD_TEXT_ELSEWHERE
                          : is_array   ? FIELD_TEXT
                          : is_signed  ? FIELD_SIGNED
                                       : FIELD_UNSIGNED;
    declared.is_shown = is_elsewhere ? is_text && strstr(type, "__data_loc")
                        : is_array   ? is_text
                                     : declared.field.size && declared.field.size <= 8;
    vec_add(list, declared);
}

static const struct declared *find_declared(const declared_list *list, const char *name,
                                            size_t length)
{
    vec_each(declared, list)
        if (strlen(declared->field.name) == length && !memcmp(declared->field.name, name, length))
            return declared;
    return NULL;
}

/* A word outside quotes may also be a value, so this errs towards refusing. */
static int check_filter(const char *filter, const declared_list *list, struct error *error)
{
    for (const char *at = filter; *at;) {
        size_t length = strspn(at, NAME_LETTERS);
        const struct declared *declared = find_declared(list, at, length);
        if ((declared && declared->points_to_a_text) || text_starts(at, ".ustring"))
            return fail(error, EACCES,
                        "the filter would follow a pointer into a program's memory" CURE
                        "compare numbers, or texts that are part of the event");
        const char *closing = *at == '"' || *at == '\'' ? strchr(at + 1, *at) : NULL;
        at = closing ? closing + 1 : at + MAX(length, 1);
    }
    return 0;
}

/* Adds the names that it could have to `offered`, and sets a bit for each that was asked for. */
static int choose_fields(const struct plan *plan, struct pmu_event *event, struct buffer *offered,
                         unsigned *found, struct error *error)
{
    AUTO_BUFFER format = {0};
    if (tracepoint_read_format(event->name, &format) < 0)
        return fail(error, ENOENT, "cannot read the fields of '%s'" CURE "name it as SYSTEM:NAME",
                    event->name);
    CLEANUP(declared_list_free) declared_list list = {0};
    for (char *rest = format.at, *line; (line = strsep(&rest, "\n"));)
        add_declared(&list, line);
    vec_each(declared, &list)
        if (declared->is_shown && !text_starts(declared->field.name, "common_"))
            buffer_printf(offered, "%s%s", offered->len ? ", " : "", declared->field.name);
    for (size_t i = 0; i < plan->fields.len; i++) {
        const char *name = plan->fields.at[i];
        const struct declared *declared = find_declared(&list, name, strlen(name));
        if (declared && declared->is_shown) {
            vec_add(&event->fields, declared->field);
            *found |= 1U << i;
        }
    }
    vec_each(variant, &event->variants)
        variant->attr.sample_type |= event->fields.len ? PERF_SAMPLE_RAW : 0;
    return plan->filter ? check_filter(plan->filter, &list, error) : 0;
}

int fields_settle(struct plan *plan, struct error *error)
{
    if (!plan->fields.len && !plan->filter)
        return 0;
    if (plan->owner.uid != 0)
        return fail(error, EACCES,
                    "no permission: a tracepoint's fields can be other programs' registers, so "
                    "--fields and --filter are for root alone" CURE "use sudo");
    if (plan->fields.len > MOST_FIELDS)
        return fail(error, EINVAL, "--fields takes at most %d" CURE "name fewer", MOST_FIELDS);
    AUTO_BUFFER offered = {0};
    unsigned found = 0;
    bool has_tracepoint = false;
    vec_each(event, &plan->events) {
        if (event->variants.at->attr.type != PERF_TYPE_TRACEPOINT)
            continue;
        has_tracepoint = true;
        TRY(choose_fields(plan, event, &offered, &found, error));
    }
    if (!has_tracepoint)
        return fail(error, EINVAL,
                    "--fields and --filter are for tracepoints" CURE
                    "name one, as in -e sched:sched_switch");
    for (size_t i = 0; i < plan->fields.len; i++)
        if (!(found & 1U << i))
            return fail(error, EINVAL,
                        "there is no field '%.64s' that is a number or a text" CURE "use %.300s",
                        plan->fields.at[i], buffer_text(&offered));
    return 0;
}

static json_object *describe_text(const char *bytes, size_t size)
{
    AUTO_BUFFER clean = {0};
    text_add_clean(&clean, bytes, strnlen(bytes, MIN(size, LONGEST_TEXT)));
    return json_object_new_string(buffer_text(&clean));
}

static json_object *describe_field(const struct event_field *field, struct cursor raw)
{
    struct cursor in = raw;
    cursor_take(&in, field->offset);
    const char *bytes = cursor_take(&in, field->size);
    if (!bytes)
        return NULL;
    if (field->kind == FIELD_TEXT)
        return describe_text(bytes, field->size);
    uint64_t number = 0;
    memcpy(&number, bytes, MIN(field->size, sizeof(number)));
    if (field->kind == FIELD_TEXT_ELSEWHERE) {
        size_t size = number >> 16 & UINT16_MAX;
        cursor_take(&raw, number & UINT16_MAX);
        bytes = cursor_take(&raw, size);
        return bytes ? describe_text(bytes, size) : NULL;
    }
    unsigned unused = 64 - 8 * field->size;
    return field->kind == FIELD_SIGNED
               ? json_object_new_int64((int64_t)(number << unused) >> unused)
               : json_object_new_uint64(number);
}

char *fields_describe(const struct pmu_event *event, struct cursor raw)
{
    json_object *object = mem_checked(json_object_new_object());
    vec_each(field, &event->fields)
        json_object_object_add(object, field->name, describe_field(field, raw));
    char *text = mem_strdup(json_object_to_json_string_ext(
        object, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE));
    json_object_put(object);
    return text;
}
