#include "base/error.h"

#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"

/* Formats only as far as the cure. The arguments that are left over do no harm. */
static size_t measure_cause(const char *format, const char *cure, va_list arguments)
{
    char head[sizeof(struct error)];
    snprintf(head, sizeof(head), "%.*s", (int)(cure - format), format);
    va_list copy;
    va_copy(copy, arguments);
    int length = vsnprintf(NULL, 0, head, copy);
    va_end(copy);
    return MAX(length, 0);
}

void error_set_va(struct error *error, int code, const char *format, va_list arguments)
{
    const char *cure = strstr(format, CURE);
    size_t cause_length = cure ? measure_cause(format, cure, arguments) : SIZE_MAX;
    char text[8 * sizeof(*error)];
    vsnprintf(text, sizeof(text), format, arguments);
    size_t length = strlen(text);
    cause_length = MIN(cause_length, length);
    error->code = code;
    error->id = ERROR_GENERAL;
    text_copy(error->cure, sizeof(error->cure), text + MIN(cause_length + strlen(CURE), length));
    text[cause_length] = '\0';
    text_copy(error->cause, sizeof(error->cause), text);
}

void error_set(struct error *error, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error_set_va(error, code, format, arguments);
    va_end(arguments);
}

int error_prefix(struct error *error, const char *format, ...)
{
    struct error prefix;
    va_list arguments;
    va_start(arguments, format);
    error_set_va(&prefix, 0, format, arguments);
    va_end(arguments);
    enum error_id id = error->id;
    return fail_as(error, id, -error->code, "%s%s" CURE "%s", prefix.cause, error->cause,
                   error->cure);
}

int error_add_cure(struct error *error, const char *cure)
{
    size_t length = strlen(error->cure);
    snprintf(error->cure + length, sizeof(error->cure) - length, "%s%s", length ? "; " : "", cure);
    return error->code;
}

struct error_sentence error_sentence(const struct error *error)
{
    struct error_sentence sentence;
    snprintf(sentence.text, sizeof(sentence.text), "%s%s%s", error->cause, *error->cure ? "; " : "",
             error->cure);
    return sentence;
}
