#include "inspect/exchange.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "inspect/debug_search.h"
#include "inspect/file_server.h"
#include "inspect/kernel_answer.h"
#include "system/module_file.h"
#include "system/safe_open.h"

enum {
    MAX_NEEDS = INSPECT_MAX_OFFSETS + 8, /* each offset can be in a .dwo file of its own */
    TRIES_WHEN_SHORT = 10,
    TRIES_AFTER_DEATH = 3,
    RETRY_PAUSE_US = 200000,
};

struct exchange {
    struct inspector_child *child;
    struct inspect_request request;
    int64_t deadline;
    atomic_bool *was_sent; /* the module's file */
};

void exchange_forget(struct inspector_child *child, uint64_t serial)
{
    struct inspect_request request = {.serial = serial, .verb = INSPECT_FORGET};
    if (child->link.pid)
        child_link_call(&child->link, request, NULL, -1, clock_monotonic() + child->timeout_ns,
                        NULL);
}

static int offer(void *context, int fd)
{
    const struct exchange *exchange = context;
    struct inspect_request request = {.serial = exchange->request.serial, .verb = INSPECT_OFFER};
    AUTO_BUFFER nothing = {0};
    int result =
        child_link_call(&exchange->child->link, request, NULL, fd, exchange->deadline, &nothing);
    return result > 0 ? 1 : result == -EPIPE || result == -ETIMEDOUT ? result : 0;
}

static int supply_file(struct exchange *exchange, struct inspection *inspection, char **debug_path)
{
    struct cursor need = cursor_over(inspection->reply.at, inspection->reply.len);
    int found =
        debug_search(inspection->module, inspection->given, need, debug_path, offer, exchange);
    /* Or it would answer the next try as if there were no such file. */
    if (found == -EAGAIN)
        exchange_forget(exchange->child, exchange->request.serial);
    cursor_u8(&need);
    const char *id = cursor_string(&need);
    if (*id)
        text_copy(inspection->missing_id, sizeof(inspection->missing_id),
                  !found && inspect_is_build_id(id) ? id : "");
    return found;
}

/* Opening and passing a file costs as much as most answers do, and an inspector keeps it open. */
static int call(struct exchange *exchange, struct inspection *inspection)
{
    struct child_link *link = &exchange->child->link;
    int result = INSPECT_NEED_FILE;
    if (module_name_source(inspection->module) == NAMES_IN_ELF && *exchange->was_sent)
        result = child_link_call(link, exchange->request, inspection->offsets.at, -1,
                                 exchange->deadline, &inspection->reply);
    if (result != INSPECT_NEED_FILE)
        return result;
    AUTO_CLOSE int fd = module_file_open(inspection->module);
    if (fd < 0)
        return safe_open_lacked_resources(fd) ? -EAGAIN : fd;
    *exchange->was_sent = true;
    return child_link_call(link, exchange->request, inspection->offsets.at, fd, exchange->deadline,
                           &inspection->reply);
}

static int ask(struct exchange *exchange, struct inspection *inspection)
{
    struct module *module = inspection->module;
    if (!file_server_answers(module_dump(module) ?: module))
        return -EHOSTDOWN;
    exchange->request.newest_serial = module_newest_serial();
    AUTO_FREE char *debug_path = NULL;
    int result = INSPECT_NEED_DEBUG_FILE;
    for (int needs = 0; result == INSPECT_NEED_DEBUG_FILE && needs <= MAX_NEEDS; needs++) {
        result = call(exchange, inspection);
        if (result == INSPECT_NEED_DEBUG_FILE)
            TRY(supply_file(exchange, inspection, &debug_path));
    }
    inspection->is_provisional = result == INSPECT_PROVISIONAL;
    inspection->is_damaged = result == INSPECT_DAMAGED && module_dump(module);
    /* Checked last, so that no answer rests on bytes that were written meanwhile. */
    if (!module_file_is_unchanged(module))
        return -ESTALE;
    return inspection->is_provisional || inspection->is_damaged ? 0 : result > 0 ? -EPROTO : result;
}

/* Descriptors and processes can be short for a moment, and an inspector can be killed. */
static int ask_with_retries(struct exchange *exchange, struct inspection *inspection)
{
    struct inspector_child *child = exchange->child;
    for (int tries = 1;; tries++) {
        int result = ask(exchange, inspection);
        int allowed = result == -EPIPE                               ? TRIES_AFTER_DEATH
                      : result == -EAGAIN && !child->lacks_resources ? TRIES_WHEN_SHORT
                                                                     : 1;
        if (tries >= allowed || clock_monotonic() >= exchange->deadline) {
            child->lacks_resources = result == -EAGAIN;
            return result;
        }
        usleep(RETRY_PAUSE_US);
    }
}

static void log_failure(const struct inspection *inspection, int64_t pause)
{
    const char *path = inspection->module->path,
               *lack = inspection->verb == INSPECT_NAMES ? "names" : "unwind rules";
    if (inspection->result == -EHOSTDOWN)
        log_line("the filesystem of %s does not answer, so that file goes without %s for %" PRId64
                 " s",
                 path, lack, pause / SECOND);
    else if (inspection->result == -EPIPE || inspection->result == -ETIMEDOUT)
        log_line("an inspector %s while reading %s, which goes without %s for %" PRId64 " s",
                 inspection->result == -EPIPE ? "crashed" : "ran out of time", path, lack,
                 pause / SECOND);
}

void exchange_run(struct inspector_child *child, struct inspection *inspection,
                  uint64_t search_round)
{
    struct module *module = inspection->module, *whole = module_whole(module);
    bool wants_rules =
        inspection->verb != INSPECT_NAMES; /* or what the collector asks beside them */
    atomic_bool *has_changed = wants_rules ? &whole->unreadable : &whole->unnameable;
    struct backoff *backoff = wants_rules ? &whole->rules_backoff : &whole->names_backoff;
    if (*has_changed || backoff_is_pausing(backoff)) {
        inspection->result = *has_changed ? -ESTALE : -EBUSY;
        return;
    }
    if (kernel_answer(inspection))
        return;
    int64_t began = clock_monotonic();
    struct exchange exchange = {child,
                                {.serial = whole->serial,
                                 .verb = inspection->verb,
                                 .name_source = module_name_source(module),
                                 .count = inspection->offsets.len,
                                 .search_round = search_round},
                                began + child->timeout_ns,
                                wants_rules ? &whole->sent_for_rules : &whole->sent_for_names};
    if (module != whole) {
        exchange.request.certain = module->view.certain;
        exchange.request.possible = module->view.possible;
    }
    int result = inspection->result = ask_with_retries(&exchange, inspection);
    bool awaits_map = module_name_source(module) == NAMES_IN_PERF_MAP && result == -ENOENT;
    bool has_no_names = !wants_rules && result == -ENOEXEC; /* an answer, and a quick one */
    if (result == -ESTALE && !module_file_is_unchanged(module))
        *has_changed = true;
    else if (result < 0 && result != -EAGAIN && result != -EMSGSIZE && !awaits_map && !has_no_names)
        log_failure(inspection, backoff_fail(backoff, began, clock_monotonic()));
}
