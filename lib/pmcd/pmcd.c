#include "pmcd/pmcd.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "pmcd/link.h"

enum { LARGEST_PID = 1 << 22 };

struct pmcd {
    pthread_mutex_t lock; /* one request at a time */
    int socket;
    int64_t id;
    char id_text[24];
    char **events;
    size_t event_count;
};

static __thread struct error last_error;

const char *pmcd_error(void)
{
    static __thread struct error_sentence sentence;
    sentence = error_sentence(&last_error);
    return sentence.text;
}

static int call(struct pmcd *recording, const Pmcd__Request *request,
                int (*take)(void *, const Pmcd__Reply *), void *context)
{
    /* Cancelled halfway, a thread would leave the lock held and a reply unread. */
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&recording->lock);
    int result = link_call(recording->socket, request,
                           take ? &(struct reply_sink){take, context} : NULL, &last_error);
    pthread_mutex_unlock(&recording->lock);
    pthread_setcancelstate(cancel_state, NULL);
    return result;
}

static int take_recording(void *context, const Pmcd__Reply *reply)
{
    struct pmcd *recording = context;
    if (reply->kind_case != PMCD__REPLY__KIND_RECORDING || recording->events)
        return 0;
    recording->id = reply->recording->id;
    snprintf(recording->id_text, sizeof(recording->id_text), "%" PRId64, recording->id);
    if (!(recording->events = calloc(reply->recording->n_events + 1, sizeof(char *))))
        return -ENOMEM;
    for (size_t i = 0; i < reply->recording->n_events; i++)
        if (!(recording->events[recording->event_count++] = strdup(reply->recording->events[i])))
            return -ENOMEM;
    return 0;
}

static void release(struct pmcd *recording)
{
    for (size_t i = 0; i < recording->event_count; i++)
        free(recording->events[i]);
    free(recording->events);
    scope_close(&recording->socket);
    pthread_mutex_destroy(&recording->lock);
    free(recording);
}
DEFINE_CLEANUP(struct pmcd *, release)

static int start(struct pmcd **recording, enum pmcd_target target, int64_t id, const char *events,
                 Pmcd__Start request)
{
    static const Pmcd__Start__Follow follows[] = {
        [PMCD_THREAD] = PMCD__START__FOLLOW__FOLLOW_NONE,
        [PMCD_THREAD_AND_CHILDREN] = PMCD__START__FOLLOW__FOLLOW_ALL,
        [PMCD_PROCESS] = PMCD__START__FOLLOW__FOLLOW_THREADS,
        [PMCD_PROCESS_AND_CHILDREN] = PMCD__START__FOLLOW__FOLLOW_ALL,
    };
    bool is_thread = target == PMCD_THREAD || target == PMCD_THREAD_AND_CHILDREN;
    if (!recording || (unsigned)target > PMCD_PROCESS_AND_CHILDREN)
        return fail(&last_error, EINVAL,
                    "pass the address of a handle, and one of enum pmcd_target");
    if (id < 0 || id > LARGEST_PID)
        return fail(&last_error, EINVAL,
                    "%#" PRIx64 " is not a %s" CURE
                    "a tid is the kernel's number for a thread, which gettid() returns in that "
                    "thread, and not a pthread_t",
                    (uint64_t)id, is_thread ? "tid" : "pid or tid");
    uint32_t task = id ?: is_thread ? gettid() : getpid();
    request.target = is_thread ? PMCD__START__TARGET__THREADS : PMCD__START__TARGET__PROCESSES;
    request.follow = follows[target];
    request.ids = &task;
    request.n_ids = 1;
    request.events = (char **)&events;
    request.n_events = events != NULL;

    CLEANUP(releasep) struct pmcd *made = calloc(1, sizeof(*made));
    if (!made)
        return fail(&last_error, ENOMEM, "out of memory");
    pthread_mutex_init(&made->lock, NULL);
    TRY(made->socket =
            link_connect(wire_socket_from_environment() ?: WIRE_DEFAULT_SOCKET, &last_error));
    TRY(link_greet(made->socket, &(uint32_t){0}, &last_error));
    TRY(call(made, WIRE_REQUEST(START, start, &request), take_recording, made));
    *recording = TAKE(made);
    return 0;
}

int pmcd_count(struct pmcd **recording, enum pmcd_target target, int64_t id, const char *events)
{
    Pmcd__Start request = PMCD__START__INIT;
    request.count = true;
    return start(recording, target, id, events, request);
}

int pmcd_sample(struct pmcd **recording, enum pmcd_target target, int64_t id, const char *events,
                unsigned hz)
{
    Pmcd__Start request = PMCD__START__INIT;
    request.frequency = hz;
    return start(recording, target, id, events, request);
}

struct filling {
    const struct pmcd *recording;
    struct pmcd_value *values;
    size_t capacity, count;
    size_t value_column; /* enabled_ns and running_ns follow it */
};

static void fill(struct filling *filling, int64_t value, int64_t enabled_ns, int64_t running_ns)
{
    size_t index = filling->count++;
    if (index < filling->capacity && index < filling->recording->event_count)
        filling->values[index] =
            (struct pmcd_value){filling->recording->events[index], value, enabled_ns, running_ns,
                                .counted = running_ns || value};
}

static int64_t integer_at(const Pmcd__Row *row, size_t column)
{
    bool is_integer =
        column < row->n_values && row->values[column]->kind_case == PMCD__VALUE__KIND_INTEGER;
    return is_integer ? row->values[column]->integer : 0;
}

static int take_values(void *context, const Pmcd__Reply *reply)
{
    struct filling *filling = context;
    for (size_t i = 0; reply->kind_case == PMCD__REPLY__KIND_TOTALS && i < reply->totals->n_totals;
         i++) {
        const Pmcd__Total *total = reply->totals->totals[i];
        fill(filling, total->value, total->enabled_ns, total->running_ns);
    }
    for (size_t i = 0; reply->kind_case == PMCD__REPLY__KIND_COLUMNS && i < reply->columns->n_names;
         i++)
        if (strcmp(reply->columns->names[i], "value") == 0)
            filling->value_column = i;
    for (size_t i = 0; reply->kind_case == PMCD__REPLY__KIND_ROWS && i < reply->rows->n_rows; i++) {
        const Pmcd__Row *row = reply->rows->rows[i];
        size_t column = filling->value_column;
        fill(filling, integer_at(row, column), integer_at(row, column + 1),
             integer_at(row, column + 2));
    }
    return 0;
}

int pmcd_read(struct pmcd *recording, struct pmcd_value *values, size_t capacity)
{
    struct filling filling = {recording, values, capacity};
    Pmcd__Read live = PMCD__READ__INIT;
    live.recording = recording->id_text;
    int result = call(recording, WIRE_REQUEST(READ, read, &live), take_values, &filling);
    if (result == -EALREADY) {
        Pmcd__Filter filter = PMCD__FILTER__INIT;
        Pmcd__Counts stored = PMCD__COUNTS__INIT;
        filter.recording = recording->id_text;
        stored.filter = &filter;
        /* It may be on its way to the database; stopping waits for that. */
        result =
            pmcd_stop(recording)
                ?: call(recording, WIRE_REQUEST(COUNTS, counts, &stored), take_values, &filling);
    }
    return result < 0 ? result : (int)filling.count;
}

int pmcd_stop(struct pmcd *recording)
{
    Pmcd__Stop request = PMCD__STOP__INIT;
    request.recording = recording->id_text;
    int result = call(recording, WIRE_REQUEST(STOP, stop, &request), NULL, NULL);
    return result == -EALREADY ? 0 : result;
}

int64_t pmcd_id(const struct pmcd *recording)
{
    return recording->id;
}

void pmcd_close(struct pmcd *recording)
{
    if (!recording)
        return;
    /* Closing alone would not do: a forked child may share the socket. */
    pmcd_stop(recording);
    release(recording);
}
