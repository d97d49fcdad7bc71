/*
 * The one error convention: a function returns a negative errno and writes its outputs only on
 * success. Where a person must act, a `struct error` says why and what to do.
 *
 *     return fail(error, ESRCH, "there is no process %u" CURE "find its pid with ps", pid);
 *
 * The texts are for people. Code decides by `code` or `id`, and never looks into them.
 */
#pragma once

#include <errno.h>
#include <stdarg.h>

/* An error needs an id of its own only if some caller treats it unlike others of its code. */
enum error_id {
    ERROR_GENERAL,
    ERROR_USAGE,         /* the command line is wrong */
    ERROR_UNKNOWN_EVENT, /* its cure names an event that exists, which not everyone may learn */
};

struct error {
    int code; /* negative errno */
    enum error_id id;
    char cause[640];
    char cure[320]; /* may be empty */
};

/* In a format, this ends the cause and begins the cure. Text from arguments never does. */
#define CURE "\x1f"

/* The arguments may come from `error` itself. */
__attribute__((format(printf, 3, 4))) void error_set(struct error *error, int code,
                                                     const char *format, ...);
void error_set_va(struct error *error, int code, const char *format, va_list arguments);

/* These return the error's code. The first puts words before the cause, such as where it arose. */
__attribute__((format(printf, 2, 3))) int error_prefix(struct error *error, const char *format,
                                                       ...);
/* Adds a cure after any that it has. */
int error_add_cure(struct error *error, const char *cure);

/* The cause and the cure as one sentence. It is a value, so it needs no freeing. */
struct error_sentence {
    char text[sizeof(struct error)];
};
struct error_sentence error_sentence(const struct error *error);
/* For use as an argument: the text lasts only until the end of the statement. */
#define ERROR_TEXT(error) (error_sentence(error).text)

/* Fills `error` and yields -errno_value. */
#define fail(error, errno_value, ...)            \
    ({                                           \
        int failed_ = (errno_value);             \
        failed_ = failed_ > 0 ? -failed_ : -EIO; \
        error_set(error, failed_, __VA_ARGS__);  \
        failed_;                                 \
    })

/* The same, with an id. */
#define fail_as(error, error_id, errno_value, ...)           \
    ({                                                       \
        int result_ = fail(error, errno_value, __VA_ARGS__); \
        (error)->id = (error_id);                            \
        result_;                                             \
    })

/* Passes a failure on to the caller. */
#define TRY(call)            \
    do {                     \
        int tried_ = (call); \
        if (tried_ < 0)      \
            return tried_;   \
    } while (0)

static inline int negative_errno(void)
{
    int code = errno;
    return code > 0 ? -code : -EIO;
}
