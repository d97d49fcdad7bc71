/* Release by scope. TAKE and take_fd mark the places where ownership moves out. */
#pragma once

#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(scope_free)
#define AUTO_CLOSE CLEANUP(scope_close)

/* Declares `destructor##p`, for use as CLEANUP(destructor##p) on a `type` variable. */
#define DEFINE_CLEANUP(type, destructor)                       \
    static inline void destructor##p(__typeof__(type) *object) \
    {                                                          \
        if (*object)                                           \
            destructor(*object);                               \
    }

#define TAKE(pointer)                           \
    ({                                          \
        __typeof__(pointer) taken_ = (pointer); \
        (pointer) = NULL;                       \
        taken_;                                 \
    })

static inline void scope_free(void *pointer)
{
    free(*(void **)pointer);
}

static inline void scope_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

DEFINE_CLEANUP(DIR *, closedir)
