#include "inspect/inspector.h"

#include <semaphore.h>

#include "base/clock.h"
#include "base/map.h"
#include "inspect/exchange.h"
#include "inspect/inspection_queue.h"

enum { WORKERS_PER_CLIENT = 2, WORKERS_PER_USER = 3, WORKERS_PER_MODULE = 2, MAX_TO_FORGET = 4096 };
static const uint64_t no_client = UINT64_MAX;
static const uid_t no_user = (uid_t)-1;
static const int64_t slow_after = 500 * MILLISECOND, search_interval = 10 * SECOND;
/* How long a further process is kept without work: longer if it holds a file that was slow. */
static const int64_t idle_life = SECOND, idle_life_with_slow_file = 30 * SECOND;

struct worker {
    struct inspector *inspector;
    pthread_t thread;
    struct inspector_child child;
    bool is_busy;
    uint64_t serial, client; /* of the inspection in hand */
    uid_t user;              /* likewise, if it is for a confined one */
    int64_t busy_since, answered;
    int64_t wake_at;      /* when to look at the queue again, unless something changes */
    int64_t retry_at;     /* after its process could not be started */
    uint64_t slow_serial; /* a module that took long, and that its process has loaded by now */
    VEC(uint64_t) to_forget;
};

struct inspector {
    const char *thread_name;
    pthread_mutex_t lock; /* over all of this, except the workers' consultants */
    pthread_cond_t changed;
    struct inspection_queue queue;
    struct map unanswered; /* a module's serial -> how many inspections about it */
    struct map unwanted;   /* serials to forget once those are answered */
    struct worker workers[INSPECTOR_MAX_PROCESSES];
    size_t threads;
    uint64_t search_round, newest_client;
    int64_t search_round_began;
    bool wants_process; /* before any inspection has come */
    bool quitting;
};

static uint64_t serial_of(const struct inspection *inspection)
{
    return module_whole(inspection->module)->serial;
}

static uid_t confined_user_of(const struct inspection *inspection)
{
    const struct module *module = module_whole(inspection->module);
    return module->is_confined ? module->user.uid : no_user;
}

/* Whether `other` is held up by a slow inspection. If it may yet be, `worker` looks again then. */
static bool is_held_up(const struct worker *other, struct worker *worker)
{
    if (!other->is_busy)
        return other->retry_at;
    if (clock_monotonic() >= other->busy_since + slow_after)
        return true;
    worker->wake_at = MIN(worker->wake_at, other->busy_since + slow_after);
    return false;
}

static bool is_for_worker(const struct inspection *inspection, void *context)
{
    struct worker *worker = context, *workers = worker->inspector->workers, *has_it_loaded = NULL;
    uint64_t serial = serial_of(inspection);
    uid_t user = confined_user_of(inspection);
    unsigned for_same_client = 0, for_same_user = 0, on_same_module = 0;
    for (struct worker *other = workers; other < workers + worker->inspector->threads; other++) {
        /* Another process would likely take as long, unless only the build ID is wanted. But one
         * other client may try, since it may be asking about other code. */
        if (other->is_busy && other->serial == serial && inspection->offsets.len &&
            (other->client == inspection->client || ++on_same_module == WORKERS_PER_MODULE ||
             !is_held_up(other, worker)))
            return false;
        for_same_client += other->is_busy && other->client == inspection->client;
        for_same_user += other->is_busy && user != no_user && other->user == user;
        if (other->slow_serial == serial)
            has_it_loaded = other;
    }
    if (for_same_client >= WORKERS_PER_CLIENT || for_same_user >= WORKERS_PER_USER)
        return false;
    if (has_it_loaded && (has_it_loaded == worker || !is_held_up(has_it_loaded, worker)))
        return has_it_loaded == worker;
    for (struct worker *other = workers; other < worker; other++)
        if (!is_held_up(other, worker))
            return false;
    return true;
}

static void forget_everywhere(struct inspector *inspector, uint64_t serial)
{
    for (size_t i = 0; i < inspector->threads; i++) {
        struct worker *worker = &inspector->workers[i];
        if (worker->child.link.pid && worker->to_forget.len < MAX_TO_FORGET)
            vec_add(&worker->to_forget, serial);
        if (worker->slow_serial == serial)
            worker->slow_serial = 0;
    }
    pthread_cond_broadcast(&inspector->changed);
}

static void count_answered(struct inspector *inspector, uint64_t serial)
{
    uint64_t left = map_get(&inspector->unanswered, serial, 0) - 1;
    if (left) {
        map_put(&inspector->unanswered, serial, 0, left);
        return;
    }
    map_remove(&inspector->unanswered, serial, 0);
    if (map_get(&inspector->unwanted, serial, 0)) {
        map_remove(&inspector->unwanted, serial, 0);
        forget_everywhere(inspector, serial);
    }
}

/* A debug file can be installed at any time, and most likely was just before a recording. */
static uint64_t search_round_for(struct inspector *inspector, uint64_t client, int64_t now)
{
    if (client > inspector->newest_client ||
        now - inspector->search_round_began >= search_interval) {
        inspector->search_round++;
        inspector->search_round_began = now;
    }
    inspector->newest_client = MAX(inspector->newest_client, client);
    return inspector->search_round;
}

static void *serve(void *argument);

static int add_thread(struct inspector *inspector, struct error *error)
{
    struct worker *worker = &inspector->workers[inspector->threads];
    AUTO_FREE char *name =
        inspector->threads ? mem_printf("%s-%zu", inspector->thread_name, inspector->threads + 1)
                           : mem_strdup(inspector->thread_name);
    TRY(thread_start(&worker->thread, name, serve, worker, error));
    inspector->threads++;
    return 0;
}

/* Releases the lock. Whatever then waits for the process may wait long, and others must see that.
 */
static void begin_work(struct worker *worker, const struct inspection *inspection)
{
    worker->is_busy = true;
    worker->serial = inspection ? serial_of(inspection) : 0;
    worker->client = inspection ? inspection->client : no_client;
    worker->user = inspection ? confined_user_of(inspection) : no_user;
    worker->busy_since = clock_monotonic();
    if (worker->inspector->queue.clients.len)
        pthread_cond_broadcast(&worker->inspector->changed);
    pthread_mutex_unlock(&worker->inspector->lock);
}

static void end_work(struct worker *worker)
{
    struct inspector *inspector = worker->inspector;
    pthread_mutex_lock(&inspector->lock);
    worker->is_busy = false;
    if (inspector->queue.clients.len || inspector->quitting)
        pthread_cond_broadcast(&inspector->changed);
}

static void answer(struct worker *worker, struct inspection *inspection)
{
    struct inspector *inspector = worker->inspector;
    uint64_t search_round = search_round_for(inspector, inspection->client, clock_monotonic());
    /* One more thread stands by, in case this takes long. */
    if (worker + 1 == inspector->workers + inspector->threads &&
        inspector->threads < INSPECTOR_MAX_PROCESSES && !inspector->quitting)
        add_thread(inspector, &(struct error){0});

    begin_work(worker, inspection);
    /* If no further process can be had, the inspection is better off waiting for those that run. */
    bool can_answer = worker == inspector->workers || child_link_start(&worker->child.link) == 0;
    if (can_answer) {
        exchange_run(&worker->child, inspection, search_round);
        completion_post(inspection->done);
    }
    end_work(worker);

    int64_t now = worker->answered = clock_monotonic();
    if (!worker->child.link.pid)
        worker->slow_serial = 0;
    else if (now - worker->busy_since >= slow_after &&
             child_link_cpu_ns(&worker->child.link) >= slow_after)
        worker->slow_serial = worker->serial;
    if (can_answer) {
        count_answered(inspector, worker->serial);
    } else {
        worker->retry_at = now + SECOND;
        inspection_queue_add(&inspector->queue, inspection);
        pthread_cond_broadcast(&inspector->changed);
    }
}

static void end_process(struct worker *worker)
{
    worker->slow_serial = 0;
    worker->to_forget.len = 0;
    begin_work(worker, NULL);
    child_link_stop(&worker->child.link);
    end_work(worker);
}

static void start_process(struct worker *worker)
{
    worker->inspector->wants_process = false;
    begin_work(worker, NULL);
    child_link_start(&worker->child.link);
    end_work(worker);
}

static void forget_one(struct worker *worker)
{
    uint64_t serial = worker->to_forget.at[--worker->to_forget.len];
    begin_work(worker, NULL);
    exchange_forget(&worker->child, serial);
    end_work(worker);
}

/* When an idle worker's process is to end. The first worker keeps its own. */
static int64_t end_of_process(const struct worker *worker)
{
    if (worker->to_forget.len == MAX_TO_FORGET) /* some did not fit */
        return 0;
    if (worker == worker->inspector->workers || !worker->child.link.pid)
        return INT64_MAX;
    return worker->answered + (worker->slow_serial ? idle_life_with_slow_file : idle_life);
}

static void await_change(struct inspector *inspector, int64_t deadline)
{
    if (deadline == INT64_MAX) {
        pthread_cond_wait(&inspector->changed, &inspector->lock);
        return;
    }
    struct timespec until = clock_deadline(deadline);
    pthread_cond_clockwait(&inspector->changed, &inspector->lock, CLOCK_MONOTONIC, &until);
}

static void *serve(void *argument)
{
    struct worker *worker = argument;
    struct inspector *inspector = worker->inspector;
    pthread_mutex_lock(&inspector->lock);
    while (!inspector->quitting || inspector->unanswered.count) {
        int64_t now = clock_monotonic();
        if (now >= worker->retry_at)
            worker->retry_at = 0;
        worker->wake_at = worker->retry_at ?: end_of_process(worker);
        struct inspection *inspection = NULL;
        if (now >= end_of_process(worker))
            end_process(worker);
        else if (worker == inspector->workers && inspector->wants_process)
            start_process(worker);
        else if (worker->to_forget.len)
            forget_one(worker);
        else if (!worker->retry_at &&
                 (inspection = inspection_queue_take(&inspector->queue, is_for_worker, worker)))
            answer(worker, inspection);
        else
            await_change(inspector, worker->wake_at);
    }
    end_process(worker);
    pthread_mutex_unlock(&inspector->lock);
    return NULL;
}

void inspector_ask(struct inspector *inspector, struct inspection *inspection)
{
    uint64_t serial = serial_of(inspection);
    pthread_mutex_lock(&inspector->lock);
    map_put(&inspector->unanswered, serial, 0, map_get(&inspector->unanswered, serial, 0) + 1);
    inspection_queue_add(&inspector->queue, inspection);
    pthread_cond_broadcast(&inspector->changed);
    pthread_mutex_unlock(&inspector->lock);
}

void inspector_warm_up(struct inspector *inspector)
{
    pthread_mutex_lock(&inspector->lock);
    inspector->wants_process = true;
    pthread_cond_broadcast(&inspector->changed);
    pthread_mutex_unlock(&inspector->lock);
}

static void wake_asker(void *semaphore)
{
    sem_post(semaphore);
}

void inspector_ask_and_wait(struct inspector *inspector, struct inspection *inspection)
{
    sem_t answered;
    sem_init(&answered, 0, 0);
    inspection->done = (struct completion){NULL, wake_asker, &answered};
    inspector_ask(inspector, inspection);
    while (sem_wait(&answered) < 0 && errno == EINTR) {
    }
    inspection->done = (struct completion){0};
    sem_destroy(&answered);
}

void inspector_forget(struct inspector *inspector, uint64_t serial)
{
    pthread_mutex_lock(&inspector->lock);
    if (map_get(&inspector->unanswered, serial, 0))
        map_put(&inspector->unwanted, serial, 0, true);
    else
        forget_everywhere(inspector, serial);
    pthread_mutex_unlock(&inspector->lock);
}

pid_t inspector_process(const struct inspector *inspector, size_t index)
{
    return inspector->workers[index].child.link.pid;
}

int inspector_new(const char *thread_name, int64_t timeout_ns, struct inspector **inspector,
                  struct error *error)
{
    AUTO_FREE struct inspector *made = NEW(struct inspector);
    made->thread_name = thread_name;
    pthread_mutex_init(&made->lock, NULL);
    pthread_cond_init(&made->changed, NULL);
    for (size_t i = 0; i < LENGTH(made->workers); i++)
        made->workers[i] = (struct worker){made, .child.timeout_ns = timeout_ns};
    pthread_mutex_lock(&made->lock);
    int result = add_thread(made, error);
    pthread_mutex_unlock(&made->lock);
    TRY(result);
    *inspector = TAKE(made);
    return 0;
}

void inspector_free(struct inspector *inspector)
{
    if (!inspector)
        return;
    pthread_mutex_lock(&inspector->lock);
    inspector->quitting = true;
    pthread_cond_broadcast(&inspector->changed);
    pthread_mutex_unlock(&inspector->lock);
    for (size_t i = 0; i < inspector->threads; i++)
        pthread_join(inspector->workers[i].thread, NULL);
    for (size_t i = 0; i < inspector->threads; i++)
        vec_free(&inspector->workers[i].to_forget);
    vec_free(&inspector->queue.clients);
    map_free(&inspector->unanswered);
    map_free(&inspector->unwanted);
    pthread_cond_destroy(&inspector->changed);
    pthread_mutex_destroy(&inspector->lock);
    free(inspector);
}

void inspection_release(struct inspection *inspection)
{
    module_unref(TAKE(inspection->module));
    vec_free(&inspection->offsets);
    buffer_free(&inspection->reply);
}
