#include "inspect/timed_open.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/scope.h"
#include "base/thread.h"

enum { MAX_STUCK = 256, MAX_STUCK_PER_USER = 32 };
static const int64_t timeout = 3 * SECOND;

struct attempt {
    struct user user;
    int root, result;
    char *path;
    bool is_over, is_stuck; /* if stuck, its thread frees it */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t some_are_over = PTHREAD_COND_INITIALIZER;
static VEC(struct attempt *) stuck;

static void attempt_free(struct attempt *attempt)
{
    scope_close(&attempt->root);
    free(attempt->path);
    free(attempt);
}

static void *try_to_open(void *argument)
{
    struct attempt *attempt = argument;
    int result = safe_open_as_user(attempt->user, attempt->root, attempt->path);
    pthread_mutex_lock(&lock);
    bool is_stuck = attempt->is_stuck;
    attempt->result = result;
    attempt->is_over = true;
    vec_remove(&stuck, attempt);
    pthread_cond_broadcast(&some_are_over);
    pthread_mutex_unlock(&lock);
    if (is_stuck) {
        scope_close(&result);
        attempt_free(attempt);
    }
    return NULL;
}

/* A thread that is stuck on this very path shows that another would be. */
static bool is_worth_trying(struct user user, const char *path)
{
    size_t of_user = 0;
    bool is_known = false;
    pthread_mutex_lock(&lock);
    vec_each(other, &stuck) {
        of_user += (*other)->user.uid == user.uid;
        is_known |= (*other)->user.uid == user.uid && strcmp((*other)->path, path) == 0;
    }
    bool has_room = stuck.len < MAX_STUCK && of_user < MAX_STUCK_PER_USER;
    pthread_mutex_unlock(&lock);
    return has_room && !is_known;
}

/* Returns false if it is left to its thread. */
static bool await_attempt(struct attempt *attempt)
{
    int64_t deadline = clock_monotonic() + timeout;
    struct timespec until = clock_deadline(deadline);
    pthread_mutex_lock(&lock);
    while (!attempt->is_over && clock_monotonic() < deadline)
        pthread_cond_clockwait(&some_are_over, &lock, CLOCK_MONOTONIC, &until);
    bool is_over = attempt->is_over;
    attempt->is_stuck = !is_over;
    if (!is_over)
        vec_add(&stuck, attempt);
    pthread_mutex_unlock(&lock);
    return is_over;
}

int timed_open(struct user user, int root, const char *path)
{
    /* Most places are empty, and mostly the kernel's cache knows that, which saves a thread. */
    AUTO_CLOSE int cached = safe_open_path(root, path, OPEN_CACHED_ONLY);
    if (cached < 0 && errno == ENOENT)
        return -ENOENT;
    if (!is_worth_trying(user, path))
        return -EHOSTDOWN;
    int own_root = root < 0 ? -1 : fcntl(root, F_DUPFD_CLOEXEC, 0);
    if (root >= 0 && own_root < 0)
        return negative_errno();
    struct attempt *attempt = NEW(struct attempt);
    *attempt = (struct attempt){user, own_root, -ENOMEM, mem_strdup(path)};
    pthread_t thread;
    if (thread_start(&thread, "pmcd-open", try_to_open, attempt, &(struct error){0}) == 0) {
        pthread_detach(thread);
        if (!await_attempt(attempt))
            return -EHOSTDOWN;
    }
    int result = attempt->result;
    attempt_free(attempt);
    return result;
}
