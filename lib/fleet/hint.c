#include "fleet/hint.h"

#include "fleet/where.h"

enum { MOST_NAMED = 3 };

struct cgroups {
    struct selection *selection;
    struct buffer names;
    size_t count;
    bool any_passes;
};

static int take_cgroup(void *context, struct cursor *row)
{
    struct cgroups *cgroups = context;
    struct selection *selection = cgroups->selection;
    struct cursor text = rowbinary_text(row);
    if (row->failed)
        return 0;
    const char *path = selection_text(selection, fleet_keep(selection, text));
    cgroups->any_passes |= cgroup_filter_passes(&selection->cgroups, path);
    if (cgroups->count < MOST_NAMED)
        buffer_printf(&cgroups->names, "%s%s", cgroups->count ? ", " : "", path);
    cgroups->count++;
    return 0;
}

int hint_find(struct profile *profile, const struct fleet *fleet, const Pmcd__Filter *filter)
{
    struct selection *selection = &profile->selection;
    selection->hint = identity_hint(&selection->identities, &selection->texts);
    profile->summary.hint = selection->hint ?: profile->summary.hint;
    if (selection->hint || !selection->cgroup)
        return 0;
    const char *event = selection_text(selection, selection->event);
    AUTO_BUFFER sql = {0};
    buffer_add_text(&sql, "SELECT cgroup FROM samples WHERE cgroup != '' AND event = ");
    clickhouse_quote(&sql, event);
    where_origin(&sql, fleet, filter->recording, event);
    where_time(&sql, selection->since_ns, selection->until_ns);
    /* One that passes comes first, if there is any. */
    buffer_add_text(&sql, " GROUP BY cgroup ORDER BY (1");
    where_cgroup(&sql, &selection->cgroups);
    buffer_printf(&sql, ") DESC, count() DESC, cgroup LIMIT %d", MOST_NAMED + 1);
    struct cgroups cgroups = {selection};
    int result =
        clickhouse_select(fleet->server, &(struct clickhouse_select){sql.at, take_cgroup, &cgroups},
                          selection->query->error);
    AUTO_BUFFER names = cgroups.names;
    TRY(result);
    if (cgroups.count && !cgroups.any_passes)
        profile->summary.hint = selection->hint = mem_printf(
            "nothing was sampled in a cgroup like '%s'; these hosts have %s%s", selection->cgroup,
            names.at, cgroups.count > MOST_NAMED ? " and more, which --by cgroup lists" : "");
    return 0;
}
