#include "inspect/consult.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "inspect/debug_search.h"
#include "inspect/probe.h"

enum {
    MAX_WISHES = INSPECT_MAX_OFFSETS + 8, /* each offset can be in a .dwo file of its own */
    TRIES_WHEN_SHORT = 10,
    TRIES_AFTER_DEATH = 3,
    RETRY_PAUSE_US = 200000,
};

struct conversation {
    struct consultant *consultant;
    struct inspect_request request;
    int64_t deadline;
};

void consult_forget(struct consultant *consultant, uint64_t serial)
{
    struct inspect_request request = {.serial = serial, .verb = INSPECT_FORGET};
    if (consultant->link.pid)
        child_link_call(&consultant->link, request, NULL, -1,
                        clock_monotonic() + consultant->patience_ns, NULL);
}

static int offer(void *context, int fd)
{
    const struct conversation *talk = context;
    struct inspect_request request = {.serial = talk->request.serial, .verb = INSPECT_OFFER};
    AUTO_BUFFER nothing = {0};
    int result =
        child_link_call(&talk->consultant->link, request, NULL, fd, talk->deadline, &nothing);
    return result > 0 ? 1 : result == -EPIPE || result == -ETIMEDOUT ? result : 0;
}

static int grant_wish(struct conversation *talk, struct inquiry *inquiry, char **debug_path)
{
    struct cursor wish = cursor_over(inquiry->reply.at, inquiry->reply.len);
    int found = debug_search(inquiry->module, wish, debug_path, offer, talk);
    /* Or it would answer the next try as if there were no such file. */
    if (found == -EAGAIN)
        consult_forget(talk->consultant, talk->request.serial);
    cursor_u8(&wish);
    const char *id = cursor_string(&wish);
    if (*id)
        text_copy(inquiry->missing_id, sizeof(inquiry->missing_id),
                  !found && inspect_is_build_id(id) ? id : "");
    return found;
}

static int converse(struct conversation *talk, struct inquiry *inquiry)
{
    struct module *module = inquiry->module;
    if (!probe_answers(module))
        return -EHOSTDOWN;
    AUTO_CLOSE int fd = module_open(module);
    if (fd < 0)
        return reach_is_shortage(fd) ? -EAGAIN : fd;
    talk->request.newest_serial = module_newest_serial();
    AUTO_FREE char *debug_path = NULL;
    int result = INSPECT_WISH;
    for (int wishes = 0; result == INSPECT_WISH && wishes <= MAX_WISHES; wishes++) {
        result = child_link_call(&talk->consultant->link, talk->request, inquiry->offsets.at, fd,
                                 talk->deadline, &inquiry->reply);
        if (result == INSPECT_WISH)
            TRY(grant_wish(talk, inquiry, &debug_path));
    }
    inquiry->is_provisional = result == INSPECT_PROVISIONAL;
    /* Checked last, so that no answer rests on bytes that were written meanwhile. */
    if (!module_is_unchanged(module))
        return -ESTALE;
    return inquiry->is_provisional ? 0 : result > 0 ? -EPROTO : result;
}

/* Descriptors and processes can be short for a moment, and an inspector can be killed. */
static int converse_patiently(struct conversation *talk, struct inquiry *inquiry)
{
    struct consultant *consultant = talk->consultant;
    for (int tries = 1;; tries++) {
        int result = converse(talk, inquiry);
        int allowed = result == -EPIPE                               ? TRIES_AFTER_DEATH
                      : result == -EAGAIN && !consultant->is_starved ? TRIES_WHEN_SHORT
                                                                     : 1;
        if (tries >= allowed || clock_monotonic() >= talk->deadline) {
            consultant->is_starved = result == -EAGAIN;
            return result;
        }
        usleep(RETRY_PAUSE_US);
    }
}

static void log_failure(const struct inquiry *inquiry, int64_t pause)
{
    const char *path = inquiry->module->path,
               *lack = inquiry->verb == INSPECT_RULES ? "unwind rules" : "names";
    if (inquiry->result == -EHOSTDOWN)
        log_line("the filesystem of %s does not answer, so that file goes without %s for %" PRId64
                 " s",
                 path, lack, pause / SECOND);
    else if (inquiry->result == -EPIPE || inquiry->result == -ETIMEDOUT)
        log_line("an inspector %s while reading %s, which goes without %s for %" PRId64 " s",
                 inquiry->result == -EPIPE ? "crashed" : "ran out of time", path, lack,
                 pause / SECOND);
}

void consult(struct consultant *consultant, struct inquiry *inquiry, uint64_t search_round)
{
    struct module *module = inquiry->module, *whole = module_whole(module);
    bool wants_rules = inquiry->verb == INSPECT_RULES;
    atomic_bool *is_hopeless = wants_rules ? &whole->unreadable : &whole->unnameable;
    struct backoff *backoff = wants_rules ? &whole->rules_backoff : &whole->names_backoff;
    if (*is_hopeless || backoff_is_pausing(backoff)) {
        inquiry->result = *is_hopeless ? -ESTALE : -EBUSY;
        return;
    }
    int64_t began = clock_monotonic();
    struct conversation talk = {consultant,
                                {.serial = whole->serial,
                                 .certain = module->certain,
                                 .possible = module->possible,
                                 .verb = inquiry->verb,
                                 .module_kind = module->kind,
                                 .count = inquiry->offsets.len,
                                 .search_round = search_round},
                                began + consultant->patience_ns};
    int result = inquiry->result = converse_patiently(&talk, inquiry);
    bool awaits_map = module->kind == MODULE_ANONYMOUS && result == -ENOENT;
    bool has_no_names = !wants_rules && result == -ENOEXEC; /* an answer, and a quick one */
    if (result == -ESTALE && !module_is_unchanged(module))
        *is_hopeless = true;
    else if (result < 0 && result != -EAGAIN && result != -EMSGSIZE && !awaits_map && !has_no_names)
        log_failure(inquiry, backoff_fail(backoff, began, clock_monotonic()));
}
