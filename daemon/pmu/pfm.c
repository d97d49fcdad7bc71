/* libpfm4 brings its own copy of the kernel's header, which must not meet the real one. */
#include <perfmon/pfmlib.h>
#include <pthread.h>

#include "base/late.h"
#include "base/log.h"
#include "base/scope.h"
#include "pmu/pfm.h"

/* pfm_perf_encode_arg_t, declared over the kernel's struct. */
struct encode_argument {
    struct perf_event_attr *attr;
    char **text;
    size_t size;
    int index, cpu, flags, padding;
};

/* The inspectors are the same program, and should not pay for relocating its tables. */
/* clang-format off */
#define PFM_FUNCTIONS(X) \
    X(pfm_initialize) X(pfm_strerror) X(pfm_get_os_event_encoding) X(pfm_get_pmu_info) \
    X(pfm_find_event) X(pfm_get_event_next) X(pfm_get_event_info) X(pfm_get_event_attr_info)
/* clang-format on */
static struct {
    PFM_FUNCTIONS(LATE_POINTER)
} libpfm;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct error load_error;

static void load(void)
{
    if (LATE_LOAD(libpfm, PFM_FUNCTIONS, "libpfm.so.4", "libpfm4", &load_error) == 0)
        libpfm.pfm_initialize();
    else
        log_line("%s and restart pmcd, for native event names", ERROR_TEXT(&load_error));
}

/* Takes the lock, if the library is there. */
static bool enter(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return !load_error.code && pthread_mutex_lock(&lock) == 0;
}

int pfm_encode(const char *name, struct perf_event_attr *attr, const char **reason)
{
    struct perf_event_attr encoded = {0};
    struct encode_argument argument = {.attr = &encoded};
    *reason = load_error.cause;
    if (!enter())
        return -ENOENT;
    int result = libpfm.pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT_EXT,
                                                  &argument);
    pthread_mutex_unlock(&lock);
    *reason = libpfm.pfm_strerror(result);
    if (result != PFM_SUCCESS)
        return result == PFM_ERR_NOTFOUND || result == PFM_ERR_NOINIT ? -ENOENT : -EINVAL;
    /* It leaves out the hypervisor unless asked, which AMD's IBS and uncore PMUs refuse. */
    encoded.exclude_hv &= encoded.exclude_user || encoded.exclude_kernel;
    *attr = encoded;
    return 0;
}

/* Fills `mask` if that attribute of the event is one. */
static bool read_mask(const pfm_event_info_t *event, int index, pfm_event_attr_info_t *mask)
{
    *mask = (pfm_event_attr_info_t){.size = sizeof(*mask)};
    return libpfm.pfm_get_event_attr_info(event->idx, index, PFM_OS_NONE, mask) == PFM_SUCCESS &&
           mask->type == PFM_ATTR_UMASK;
}

bool pfm_has_mask(const char *name, const char *wanted)
{
    if (!enter())
        return false;
    pfm_event_info_t event = {.size = sizeof(event)};
    pfm_event_attr_info_t mask;
    bool is_found = false;
    if (libpfm.pfm_get_event_info(libpfm.pfm_find_event(name), PFM_OS_NONE, &event) == PFM_SUCCESS)
        for (int i = 0; i < event.nattrs; i++)
            is_found |= read_mask(&event, i, &mask) && strcmp(mask.name, wanted) == 0;
    pthread_mutex_unlock(&lock);
    return is_found;
}

/* A visitor may take its time, or encode events itself. */
static void visit_unlocked(event_visitor *visit, void *context,
                           struct event_description description)
{
    pthread_mutex_unlock(&lock);
    visit(context, &description);
    pthread_mutex_lock(&lock);
}

static void visit_event(const pfm_pmu_info_t *pmu, const pfm_event_info_t *event,
                        event_visitor *visit, void *context)
{
    bool is_default = pmu->type == PFM_PMU_TYPE_CORE;
    AUTO_FREE char *name =
        is_default ? mem_strdup(event->name) : mem_printf("%s::%s", pmu->name, event->name);
    bool has_masks = false;
    for (int i = 0; i < event->nattrs; i++) {
        pfm_event_attr_info_t mask;
        if (!read_mask(event, i, &mask))
            continue;
        AUTO_FREE char *masked = mem_printf("%s:%s", name, mask.name);
        visit_unlocked(visit, context, (struct event_description){masked, pmu->name, mask.desc});
        has_masks = true;
    }
    if (!has_masks)
        visit_unlocked(visit, context, (struct event_description){name, pmu->name, event->desc});
}

void pfm_each_event(event_visitor *visit, void *context)
{
    if (!enter())
        return;
    for (int id = PFM_PMU_NONE; id < PFM_PMU_MAX; id++) {
        pfm_pmu_info_t pmu = {.size = sizeof(pmu)};
        if (libpfm.pfm_get_pmu_info(id, &pmu) != PFM_SUCCESS || !pmu.is_present ||
            pmu.type == PFM_PMU_TYPE_OS_GENERIC)
            continue;
        for (int index = pmu.first_event; index >= 0; index = libpfm.pfm_get_event_next(index)) {
            pfm_event_info_t event = {.size = sizeof(event)};
            if (libpfm.pfm_get_event_info(index, PFM_OS_NONE, &event) == PFM_SUCCESS)
                visit_event(&pmu, &event, visit, context);
        }
    }
    pthread_mutex_unlock(&lock);
}
