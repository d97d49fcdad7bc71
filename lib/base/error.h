/*
 * The one error convention: a function returns a negative errno and writes its outputs only on
 * success. Where a person must act, a `struct error` carries a sentence with the cause and the
 * cure.
 */
#pragma once

#include <errno.h>

struct error {
    int code; /* negative errno */
    char text[640];
};

__attribute__((format(printf, 3, 4))) void error_set(struct error *error, int code,
                                                     const char *format, ...);

/* Fills `error` and yields -errno_value. */
#define fail(error, errno_value, ...)            \
    ({                                           \
        int failed_ = (errno_value);             \
        failed_ = failed_ > 0 ? -failed_ : -EIO; \
        error_set(error, failed_, __VA_ARGS__);  \
        failed_;                                 \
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
