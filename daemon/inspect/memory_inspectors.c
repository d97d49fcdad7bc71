#include "inspect/memory_inspectors.h"

#include "base/clock.h"
#include "inspect/child_link.h"

enum { MAX_INSPECTORS = 32, MAX_QUEUED = 64 };
/* A page can be on a disk, or behind a server that the program itself runs. */
static const int64_t timeout = 2 * SECOND, idle_life = 30 * SECOND;

struct memory_inspector {
    struct memory_inspectors *inspectors;
    struct proc_owner owner;
    bool has_owner; /* not before its first question */
    unsigned queued;

    /* Its thread's. */
    pthread_t thread;
    struct mailbox *mailbox;
    struct child_link link;
    int64_t last_use;
    bool quitting;
};

static void *serve(void *argument)
{
    struct memory_inspector *inspector = argument;
    while (!inspector->quitting) {
        mailbox_wait(inspector->mailbox, inspector->link.pid ? inspector->last_use + idle_life : 0);
        if (inspector->quitting || clock_monotonic() >= inspector->last_use + idle_life)
            child_link_stop(&inspector->link);
    }
    return NULL;
}

static void end_process(void *inspector)
{
    child_link_stop(&((struct memory_inspector *)inspector)->link);
}

static void quit(void *inspector)
{
    ((struct memory_inspector *)inspector)->quitting = true;
}

static void finish(void *argument)
{
    struct memory_question *question = argument;
    question->inspector->queued--;
    question->inspector->inspectors->awaited--;
    question->done(question);
}

static void answer(void *argument)
{
    struct memory_question *question = argument;
    struct memory_inspector *inspector = question->inspector;
    struct inspect_request request = {.verb = question->verb,
                                      .count = howmany(question->size, sizeof(uint64_t))};
    question->result = child_link_call(&inspector->link, request, (uint64_t *)&question->asked,
                                       question->fd, clock_monotonic() + timeout, &question->reply);
    scope_close(&question->fd);
    inspector->last_use = clock_monotonic();
    mailbox_post(inspector->inspectors->mailbox, finish, question);
}

static struct memory_inspector *add_inspector(struct memory_inspectors *inspectors)
{
    struct memory_inspector *inspector = NEW(struct memory_inspector);
    *inspector = (struct memory_inspector){inspectors, .mailbox = mailbox_new()};
    if (thread_start(&inspector->thread, "pmcd-memory", serve, inspector, &(struct error){0}) < 0) {
        mailbox_free(inspector->mailbox);
        free(inspector);
        return NULL;
    }
    vec_add(&inspectors->all, inspector);
    return inspector;
}

static struct memory_inspector *find_inspector(struct memory_inspectors *inspectors,
                                               struct proc_owner owner)
{
    struct memory_inspector *idle = NULL;
    vec_each(each, &inspectors->all) {
        if (!(*each)->has_owner)
            (*each)->owner = owner;
        (*each)->has_owner = true;
        if ((*each)->owner.real_uid == owner.real_uid && (*each)->owner.file_uid == owner.file_uid)
            return *each;
        if (!(*each)->queued && (!idle || !(*each)->link.pid))
            idle = *each;
    }
    if ((!idle || idle->link.pid) && inspectors->all.len < MAX_INSPECTORS)
        idle = add_inspector(inspectors) ?: idle;
    if (!idle)
        return NULL;
    /* A thread may pass to another user, but never its process. */
    mailbox_post(idle->mailbox, end_process, idle);
    idle->owner = owner;
    idle->has_owner = true;
    return idle;
}

static void start_process(void *argument)
{
    struct memory_inspector *inspector = argument;
    child_link_start(&inspector->link);
    inspector->last_use = clock_monotonic();
}

void memory_inspectors_warm_up(struct memory_inspectors *inspectors)
{
    if (!inspectors->all.len && add_inspector(inspectors))
        mailbox_post(inspectors->all.at[0]->mailbox, start_process, inspectors->all.at[0]);
}

bool memory_inspectors_ask(struct memory_inspectors *inspectors, struct memory_question *question)
{
    struct memory_inspector *inspector = find_inspector(inspectors, question->owner);
    if (!inspector || inspector->queued == MAX_QUEUED)
        return false;
    question->inspector = inspector;
    inspector->queued++;
    inspectors->awaited++;
    mailbox_post(inspector->mailbox, answer, question);
    return true;
}

void memory_inspectors_release(struct memory_inspectors *inspectors)
{
    vec_each(each, &inspectors->all) {
        mailbox_post((*each)->mailbox, quit, *each);
        pthread_join((*each)->thread, NULL);
        mailbox_free((*each)->mailbox);
        free(*each);
    }
    vec_free(&inspectors->all);
}
