#include "control/read_queue.h"

#include "base/clock.h"

enum { MAX_YOUNG = 2, YOUNG_US = 10000 };

/* After waiting this long for its client, a job gives its place to another user who needs it. */
static const int64_t longest_stall = 5 * SECOND;

struct places {
    size_t all, of_user, of_confined, of_confined_user;
};

static const struct places places_of_any_kind = {32, 24, 8, 2};
/* These two kinds take memory in proportion to query_memory. */
static const struct places places_of_large_kind = {4, 3, 2, 2};

/* The places that are taken, as they count against `job`. `ignored` may be NULL. */
static struct places count_places(const struct daemon *daemon, const struct read_job *job,
                                  bool of_its_kind, const struct read_job *ignored)
{
    struct places taken = {0};
    vec_each(other, &daemon->readings) {
        if (*other == ignored || (of_its_kind && (*other)->kind != job->kind))
            continue;
        taken.all++;
        taken.of_user += (*other)->uid == job->uid;
        taken.of_confined += job->is_confined && (*other)->is_confined;
        taken.of_confined_user += job->is_confined && (*other)->uid == job->uid;
    }
    return taken;
}

static bool has_room(struct places taken, struct places most)
{
    return taken.all < most.all && taken.of_user < most.of_user &&
           taken.of_confined < most.of_confined && taken.of_confined_user < most.of_confined_user;
}

static bool may_run(const struct daemon *daemon, const struct read_job *job,
                    const struct read_job *ignored)
{
    return has_room(count_places(daemon, job, false, ignored), places_of_any_kind) &&
           (job->kind == READ_LIGHT ||
            has_room(count_places(daemon, job, true, ignored), places_of_large_kind));
}

/* Of those that may run, the earliest of the users who have the fewest running. */
static struct read_job *choose_next(const struct daemon *daemon)
{
    struct read_job *best = NULL;
    size_t fewest = SIZE_MAX;
    vec_each(job, &daemon->waiting_readings) {
        size_t own = count_places(daemon, *job, true, NULL).of_user;
        if (own < fewest && may_run(daemon, *job, NULL)) {
            best = *job;
            fewest = own;
        }
    }
    return best;
}

static bool keeps_another_user_out(const struct daemon *daemon, const struct read_job *holder)
{
    vec_each(job, &daemon->waiting_readings)
        if ((*job)->uid != holder->uid && !count_places(daemon, *job, true, NULL).of_user &&
            !may_run(daemon, *job, NULL) && may_run(daemon, *job, holder))
            return true;
    return false;
}

static void evict_one_stalled(const struct daemon *daemon)
{
    vec_each(holder, &daemon->readings) {
        if ((*holder)->stalled_ns >= longest_stall && keeps_another_user_out(daemon, *holder)) {
            (*holder)->evict((*holder)->argument);
            return;
        }
    }
}

/* Dozens of threads that start at once would take the CPUs from the one that answers the socket. */
static bool has_many_starting(const struct daemon *daemon, int64_t now_ns)
{
    size_t young = 0;
    vec_each(job, &daemon->readings)
        young += now_ns - (*job)->began_ns < YOUNG_US * MICROSECOND;
    return young >= MAX_YOUNG;
}

static void run_waiting(struct daemon *daemon);

static void on_aged(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    struct daemon *daemon = argument;
    daemon->readings_are_held = false;
    run_waiting(daemon);
}

static void on_stall_check(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    struct daemon *daemon = argument;
    daemon->stall_check_is_due = false;
    evict_one_stalled(daemon);
    run_waiting(daemon);
}

static void run_waiting(struct daemon *daemon)
{
    int64_t now_ns = clock_monotonic();
    for (struct read_job *job; !has_many_starting(daemon, now_ns) && (job = choose_next(daemon));) {
        job->began_ns = now_ns;
        vec_remove(&daemon->waiting_readings, job);
        vec_add(&daemon->readings, job);
        daemon_run_job(daemon, job->work, job->done, job->argument);
    }
    if (!daemon->waiting_readings.len)
        return;
    if (!daemon->readings_are_held && has_many_starting(daemon, now_ns))
        daemon->readings_are_held = event_base_once(daemon->base, -1, EV_TIMEOUT, on_aged, daemon,
                                                    &(struct timeval){.tv_usec = YOUNG_US}) == 0;
    if (!daemon->stall_check_is_due)
        daemon->stall_check_is_due = event_base_once(daemon->base, -1, EV_TIMEOUT, on_stall_check,
                                                     daemon, &(struct timeval){.tv_sec = 1}) == 0;
}

void read_queue_add(struct daemon *daemon, struct read_job *job)
{
    vec_add(&daemon->waiting_readings, job);
    run_waiting(daemon);
}

bool read_queue_withdraw(struct daemon *daemon, struct read_job *job)
{
    size_t before = daemon->waiting_readings.len;
    vec_remove(&daemon->waiting_readings, job);
    return daemon->waiting_readings.len < before;
}

void read_queue_finish(struct daemon *daemon, struct read_job *job)
{
    vec_remove(&daemon->readings, job);
    run_waiting(daemon);
}
