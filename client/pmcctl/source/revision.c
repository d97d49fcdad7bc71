#include "pmcctl/source/revision.h"

#include "query/narrowing.h"

static bool is_new_filter(const Pmcd__Filter *filter)
{
    return filter && (filter->service.len || filter->unit.len || filter->container.len ||
                      filter->exe.len || filter->n_labels || filter->since_is_offset ||
                      filter->until_is_offset || narrowing_is_asked(filter));
}

#define HAS_NEW_KEYS(request) ((request)->by > PMCD__REPORT__BY__HOST || (request)->n_then_by)
#define HAS_NEW_FILTERS(request) \
    (is_new_filter((request)->filter) || is_new_filter((request)->base_filter))

static bool is_of_revision_1(const Pmcd__Request *request)
{
    switch (request->kind_case) {
    case PMCD__REQUEST__KIND_START:
        return request->start->target > PMCD__START__TARGET__CGROUP || request->start->is_delayed ||
               request->start->by > PMCD__COUNTS__BY__CPU || request->start->least_wait_ns ||
               *request->start->filter || request->start->n_fields ||
               request->start->burst_frequency;
    case PMCD__REQUEST__KIND_REPORT:
        return is_new_filter(request->report->filter) || HAS_NEW_KEYS(request->report);
    case PMCD__REQUEST__KIND_DIFF:
        return HAS_NEW_FILTERS(request->diff) || HAS_NEW_KEYS(request->diff);
    case PMCD__REQUEST__KIND_TREE:
        return HAS_NEW_FILTERS(request->tree) || request->tree->judges;
    case PMCD__REQUEST__KIND_DUMP:
        return HAS_NEW_FILTERS(request->dump);
    case PMCD__REQUEST__KIND_COUNTS:
        return is_new_filter(request->counts->filter) ||
               request->counts->by > PMCD__COUNTS__BY__CPU;
    case PMCD__REQUEST__KIND_CODE:
        return is_new_filter(request->code->filter);
    case PMCD__REQUEST__KIND_PS:
        return is_new_filter(request->ps);
    case PMCD__REQUEST__KIND_LOSSES:
        return is_new_filter(request->losses);
    default:
        return request->kind_case == PMCD__REQUEST__KIND_LABELLED ||
               request->kind_case == PMCD__REQUEST__KIND_CHANGES;
    }
}

int revision_check(const Pmcd__Request *request, uint32_t revision, struct error *error)
{
    if (revision < 1 && is_of_revision_1(request))
        return fail(error, ENOTSUP,
                    "this daemon is too old for those options" CURE
                    "upgrade and restart pmcd, or read its file with --db");
    return 0;
}
