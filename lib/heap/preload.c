/*
 * The library that a program preloads to have its heap sampled. It passes every call on to the
 * allocator that the program would have used. While no recording has its probes set, that is all.
 * It keeps no stacks and opens nothing: the kernel copies the stack at a probe.
 */
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "heap/sampler.h"

#define EXPORTED __attribute__((visibility("default")))
#define RARE __attribute__((noinline, cold))

/* All of them take a few integers, and the registers of those that one lacks do no harm. */
typedef void *function(uintptr_t, uintptr_t, uintptr_t);

/* clang-format off */
#define C_FUNCTIONS(X)                                                                     \
    X(malloc) X(calloc) X(realloc) X(free) X(memalign) X(aligned_alloc) X(posix_memalign) \
    X(valloc) X(pvalloc)
/* For one object and for an array, by their mangled names. */
#define NEW_OPERATORS(X) X(_Znwm) X(_Znam) X(_ZnwmRKSt9nothrow_t) X(_ZnamRKSt9nothrow_t)
#define ALIGNED_NEW_OPERATORS(X)                    \
    X(_ZnwmSt11align_val_t) X(_ZnamSt11align_val_t) \
    X(_ZnwmSt11align_val_tRKSt9nothrow_t) X(_ZnamSt11align_val_tRKSt9nothrow_t)
#define DELETE_PAIR(X, end) X(_ZdlPv##end) X(_ZdaPv##end)
#define DELETE_OPERATORS(X)                                                       \
    DELETE_PAIR(X, ) DELETE_PAIR(X, m) DELETE_PAIR(X, RKSt9nothrow_t)             \
    DELETE_PAIR(X, St11align_val_t) DELETE_PAIR(X, mSt11align_val_t)              \
    DELETE_PAIR(X, St11align_val_tRKSt9nothrow_t)
#define ALL_FUNCTIONS(X) \
    C_FUNCTIONS(X) NEW_OPERATORS(X) ALIGNED_NEW_OPERATORS(X) DELETE_OPERATORS(X)
/* clang-format on */

static void find_all(void);

#define NEXT(name) __atomic_load_n(&next_##name, __ATOMIC_RELAXED)
#define CALL(name, a, b, c) NEXT(name)((uintptr_t)(a), (uintptr_t)(b), (uintptr_t)(c))

/* Each has its own function here at first, for a call that comes before our constructor. */
#define DECLARE_FUNCTION(name)                                            \
    static function first_##name, *next_##name = first_##name;            \
    RARE static void *first_##name(uintptr_t a, uintptr_t b, uintptr_t c) \
    {                                                                     \
        find_all();                                                       \
        return NEXT(name) == first_##name ? NULL : CALL(name, a, b, c);   \
    }
#define DECLARE_OPERATOR(name) static function *next_##name;
C_FUNCTIONS(DECLARE_FUNCTION)
NEW_OPERATORS(DECLARE_OPERATOR)
ALIGNED_NEW_OPERATORS(DECLARE_OPERATOR)
DELETE_OPERATORS(DECLARE_OPERATOR)

static bool has_found_all;
/*
 * The C++ library's operators call malloc, but jemalloc and tcmalloc have their own, which do not.
 * A program that loads C++ only later has none to pass on to.
 */
static bool has_own_operators;

static bool is_in_same_file(function *a, function *b)
{
    Dl_info first, second;
    return a && dladdr((void *)a, &first) && dladdr((void *)b, &second) &&
           first.dli_fbase == second.dli_fbase;
}

/*
 * All at once and early: dlsym takes the loader's lock, and frees the text that dlerror last gave,
 * so it must not run at some later call. Before glibc 2.34 it allocates, or does without.
 */
RARE __attribute__((constructor)) static void find_all(void)
{
    static THREAD_LOCAL volatile bool is_looking;
    if (is_looking || __atomic_load_n(&has_found_all, __ATOMIC_ACQUIRE))
        return;
    int saved = errno;
    is_looking = true;
#define FIND(name) \
    __atomic_store_n(&next_##name, (function *)dlsym(RTLD_NEXT, #name), __ATOMIC_RELAXED);
    ALL_FUNCTIONS(FIND)
    dlerror();
    has_own_operators = is_in_same_file(next__Znwm, next_malloc);
    is_looking = false;
    __atomic_store_n(&has_found_all, true, __ATOMIC_RELEASE);
    errno = saved;
}

/* Where nothing is taken the call is a jump, which costs least and leaves no frame. */
#define ALLOCATE(name, size, a, b, c)                       \
    do {                                                    \
        if (sampler_passes(size))                           \
            return CALL(name, a, b, c);                     \
        return sampler_consider(CALL(name, a, b, c), size); \
    } while (0)

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
EXPORTED void *malloc(size_t size)
{
    ALLOCATE(malloc, size, size, 0, 0);
}

EXPORTED void *calloc(size_t count, size_t size)
{
    ALLOCATE(calloc, count * size, count, size, 0);
}

EXPORTED void *realloc(void *block, size_t size)
{
    sampler_note_free(block);
    ALLOCATE(realloc, size, block, size, 0);
}

EXPORTED void free(void *block)
{
    sampler_note_free(block);
    CALL(free, block, 0, 0);
}

EXPORTED void *memalign(size_t alignment, size_t size)
{
    ALLOCATE(memalign, size, alignment, size, 0);
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size)
{
    ALLOCATE(aligned_alloc, size, alignment, size, 0);
}

EXPORTED void *valloc(size_t size)
{
    ALLOCATE(valloc, size, size, 0, 0);
}

EXPORTED void *pvalloc(size_t size)
{
    ALLOCATE(pvalloc, size, size, 0, 0);
}

EXPORTED int posix_memalign(void **block, size_t alignment, size_t size)
{
    int result = (int)(intptr_t)CALL(posix_memalign, block, alignment, size);
    if (result == 0 && !sampler_passes(size))
        sampler_consider(*block, size);
    return result;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static inline void await_operators(void)
{
    if (!__atomic_load_n(&has_found_all, __ATOMIC_ACQUIRE))
        find_all();
}

/* If that fails, the module's own library calls its handler or throws. */
static void *new_by_malloc(const char *name, bool is_aligned, size_t size, uintptr_t b, uintptr_t c)
{
    static const char *const libraries[] = {"libstdc++.so.6", "libc++.so.1"};
    void *block = is_aligned ? memalign(b, size ?: 1) : malloc(size ?: 1);
    for (size_t i = 0; !block && i < sizeof(libraries) / sizeof(*libraries); i++) {
        void *library = dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD);
        function *real = library ? (function *)dlsym(library, name) : NULL;
        if (real)
            return real(size, b, c);
    }
    if (!block && !strstr(name, "nothrow"))
        abort();
    return block;
}

/* Some of an allocator's own operators do call its malloc, which has then counted the block. */
static void *new_by_own(function *next, size_t size, uintptr_t b, uintptr_t c)
{
    int64_t credit = sampler_credit;
    unsigned considered = sampler_considered;
    void *block = next(size, b, c);
    bool is_counted = credit != sampler_credit || considered != sampler_considered;
    return is_counted || sampler_passes(size) ? block : sampler_consider(block, size);
}

#define DEFINE_ANY_NEW(name, is_aligned)                                                   \
    EXPORTED function name;                                                                \
    void *name(uintptr_t size, uintptr_t b, uintptr_t c)                                   \
    {                                                                                      \
        await_operators();                                                                 \
        if (!NEXT(name))                                                                   \
            return new_by_malloc(#name, is_aligned, size, b, c);                           \
        return has_own_operators && sampler_semaphore ? new_by_own(NEXT(name), size, b, c) \
                                                      : CALL(name, size, b, c);            \
    }
#define DEFINE_NEW(name) DEFINE_ANY_NEW(name, false)
#define DEFINE_ALIGNED_NEW(name) DEFINE_ANY_NEW(name, true)

#define DEFINE_DELETE(name)                                                    \
    EXPORTED function name;                                                    \
    void *name(uintptr_t block, uintptr_t b, uintptr_t c)                      \
    {                                                                          \
        await_operators();                                                     \
        if (has_own_operators || !NEXT(name))                                  \
            sampler_note_free((void *)block);                                  \
        return NEXT(name) ? CALL(name, block, b, c) : CALL(free, block, 0, 0); \
    }

/* NOLINTBEGIN(bugprone-reserved-identifier) */
NEW_OPERATORS(DEFINE_NEW)
ALIGNED_NEW_OPERATORS(DEFINE_ALIGNED_NEW)
DELETE_OPERATORS(DEFINE_DELETE)
/* NOLINTEND(bugprone-reserved-identifier) */
