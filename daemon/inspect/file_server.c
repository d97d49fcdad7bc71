#include "inspect/file_server.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/thread.h"
#include "system/safe_open.h"

enum { SLOTS = 32 };
static const int64_t timeout = 3 * SECOND, good_for = 200 * MILLISECOND;

/* One for each filesystem. A thread that is stuck on it keeps its slot, so no second one joins it.
 */
static struct slot {
    uint64_t device;
    int64_t asked, answered;
    int fd;
    bool is_waiting;
} slots[SLOTS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t answer = PTHREAD_COND_INITIALIZER;

static void *read_one_byte(void *argument)
{
    struct slot *slot = argument;
    int fd = safe_reopen(slot->fd);
    struct stat status;
    char byte;
    /* Any outcome is an answer. */
    if (fd >= 0 && fstat(fd, &status) == 0 && read(fd, &byte, 1) < 0)
        byte = 0;
    scope_close(&fd);
    close(slot->fd);
    pthread_mutex_lock(&lock);
    slot->is_waiting = false;
    slot->answered = clock_monotonic();
    pthread_cond_broadcast(&answer);
    pthread_mutex_unlock(&lock);
    return NULL;
}

static struct slot *find_slot(uint64_t device)
{
    struct slot *spare = NULL;
    for (struct slot *slot = slots; slot < slots + SLOTS; slot++) {
        if (slot->device == device)
            return slot;
        if (!slot->is_waiting && (!spare || slot->answered < spare->answered))
            spare = slot;
    }
    if (spare)
        *spare = (struct slot){.device = device};
    return spare;
}

static void ask(struct slot *slot, int fd)
{
    pthread_t thread;
    struct error ignored;
    slot->asked = clock_monotonic();
    slot->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    slot->is_waiting =
        slot->fd >= 0 && thread_start(&thread, "pmcd-probe", read_one_byte, slot, &ignored) == 0;
    if (slot->is_waiting)
        pthread_detach(thread);
    else
        scope_close(&slot->fd);
}

bool file_server_answers(const struct module *module)
{
    if (module->kind != MODULE_FILE || !module->file.server)
        return true;
    pthread_mutex_lock(&lock);
    struct slot *slot = find_slot(module->file.server);
    if (slot && !slot->is_waiting && clock_monotonic() - slot->answered > good_for)
        ask(slot, module->file.fd);
    while (slot && slot->is_waiting && clock_monotonic() < slot->asked + timeout) {
        struct timespec deadline = clock_deadline(slot->asked + timeout);
        pthread_cond_clockwait(&answer, &lock, CLOCK_MONOTONIC, &deadline);
    }
    bool answers = slot && !slot->is_waiting;
    pthread_mutex_unlock(&lock);
    return answers;
}
