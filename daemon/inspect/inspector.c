#include "inspect/inspector.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "inspect/child_link.h"
#include "inspect/debug_search.h"
#include "inspect/probe.h"

enum { MAX_WISHES = 8, RETRIES = 10, RETRY_PAUSE_US = 200000 };

struct inspector {
    pthread_t thread;
    struct mailbox *mailbox;
    struct child_link link;
    int64_t patience_ns;
    bool is_starved, quitting;
};

struct forgetting {
    struct inspector *inspector;
    uint64_t serial;
};

struct conversation {
    struct inspector *inspector;
    struct inspect_request request;
    int64_t deadline;
};

static int offer(void *context, int fd)
{
    const struct conversation *talk = context;
    struct inspect_request request = {.serial = talk->request.serial, .verb = INSPECT_OFFER};
    AUTO_BUFFER nothing = {0};
    int result =
        child_link_call(&talk->inspector->link, request, NULL, fd, talk->deadline, &nothing);
    return result > 0 ? 1 : result == -EPIPE || result == -ETIMEDOUT ? result : 0;
}

static int grant_wish(struct conversation *talk, struct inquiry *inquiry, char **debug_path)
{
    struct cursor wish = cursor_over(inquiry->reply.at, inquiry->reply.len);
    int found = debug_search(inquiry->module, wish, debug_path, offer, talk);
    cursor_u8(&wish);
    const char *id = cursor_string(&wish);
    text_copy(inquiry->missing_id, sizeof(inquiry->missing_id),
              !found && inspect_is_build_id(id) ? id : "");
    return found;
}

static int consult(struct inspector *inspector, struct inquiry *inquiry)
{
    struct module *module = inquiry->module;
    if (!probe_answers(module)) {
        log_line("the filesystem of %s does not answer, so that file is left out", module->path);
        return -EHOSTDOWN;
    }
    AUTO_CLOSE int fd = module_open(module);
    if (fd < 0)
        return fd == -EMFILE || fd == -ENFILE ? -EAGAIN : fd;
    struct conversation talk = {inspector,
                                {module_whole(module)->serial, module->certain, module->possible,
                                 inquiry->verb, module->kind, inquiry->offsets.len,
                                 module_newest_serial()},
                                clock_monotonic() + inspector->patience_ns};
    AUTO_FREE char *debug_path = NULL;
    int result = INSPECT_WISH;
    for (int wishes = 0; result == INSPECT_WISH && wishes <= MAX_WISHES; wishes++) {
        result = child_link_call(&inspector->link, talk.request, inquiry->offsets.at, fd,
                                 talk.deadline, &inquiry->reply);
        if (result == INSPECT_WISH)
            TRY(grant_wish(&talk, inquiry, &debug_path));
    }
    /* Checked last, so that no answer rests on bytes that were written meanwhile. */
    return !module_is_unchanged(module) ? -ESTALE : result > 0 ? -EPROTO : result;
}

/* Descriptors and processes can be short for a moment, and names are asked for only once. */
static int consult_patiently(struct inspector *inspector, struct inquiry *inquiry)
{
    int result = consult(inspector, inquiry);
    for (int tries = 0; result == -EAGAIN && !inspector->is_starved && tries < RETRIES; tries++) {
        usleep(RETRY_PAUSE_US);
        result = consult(inspector, inquiry);
    }
    inspector->is_starved = result == -EAGAIN;
    return result;
}

static void answer(void *argument)
{
    struct inquiry *inquiry = argument;
    struct module *module = inquiry->module;
    atomic_bool *is_hopeless =
        inquiry->verb == INSPECT_RULES ? &module->unreadable : &module_whole(module)->unnameable;
    inquiry->result = *is_hopeless ? -ESTALE : consult_patiently(inquiry->inspector, inquiry);
    bool was_fatal = inquiry->result == -EPIPE || inquiry->result == -ETIMEDOUT;
    if (was_fatal)
        log_line("an inspector %s while reading %s, which stays %s",
                 inquiry->result == -EPIPE ? "crashed" : "ran out of time", module->path,
                 inquiry->verb == INSPECT_RULES ? "without unwind rules" : "unnamed");
    /* A perf map may yet appear, and the kernel and the vdso are worth another try. */
    if (module->kind == MODULE_FILE ? inquiry->result < 0 && inquiry->result != -EAGAIN
                                    : module->kind == MODULE_ANONYMOUS && was_fatal)
        *is_hopeless = true;
    completion_post(inquiry->done);
}

void inspector_ask(struct inspector *inspector, struct inquiry *inquiry)
{
    inquiry->inspector = inspector;
    mailbox_post(inspector->mailbox, answer, inquiry);
}

void inspector_ask_and_wait(struct inspector *inspector, struct inquiry *inquiry)
{
    inquiry->inspector = inspector;
    mailbox_post_and_wait(inspector->mailbox, answer, inquiry);
}

static void forget(void *argument)
{
    AUTO_FREE struct forgetting *forgetting = argument;
    struct inspector *inspector = forgetting->inspector;
    struct inspect_request request = {.serial = forgetting->serial, .verb = INSPECT_FORGET};
    if (inspector->link.pid)
        child_link_call(&inspector->link, request, NULL, -1,
                        clock_monotonic() + inspector->patience_ns, NULL);
}

void inspector_forget(struct inspector *inspector, uint64_t serial)
{
    struct forgetting forgetting = {inspector, serial};
    mailbox_post(inspector->mailbox, forget, mem_copy(&forgetting, sizeof(forgetting)));
}

pid_t inspector_pid(const struct inspector *inspector)
{
    return inspector->link.pid;
}

static void *serve(void *argument)
{
    struct inspector *inspector = argument;
    while (!inspector->quitting)
        mailbox_wait(inspector->mailbox, 0);
    child_link_stop(&inspector->link);
    return NULL;
}

int inspector_new(const char *thread_name, int64_t patience_ns, struct inspector **inspector,
                  struct error *error)
{
    AUTO_FREE struct inspector *made = NEW(struct inspector);
    made->mailbox = mailbox_new();
    made->patience_ns = patience_ns;
    int result = thread_start(&made->thread, thread_name, serve, made, error);
    if (result < 0) {
        mailbox_free(made->mailbox);
        return result;
    }
    *inspector = TAKE(made);
    return 0;
}

static void quit(void *argument)
{
    ((struct inspector *)argument)->quitting = true;
}

void inspector_free(struct inspector *inspector)
{
    if (!inspector)
        return;
    mailbox_post(inspector->mailbox, quit, inspector);
    pthread_join(inspector->thread, NULL);
    mailbox_free(inspector->mailbox);
    free(inspector);
}

void inquiry_release(struct inquiry *inquiry)
{
    module_unref(TAKE(inquiry->module));
    vec_free(&inquiry->offsets);
    buffer_free(&inquiry->reply);
}
