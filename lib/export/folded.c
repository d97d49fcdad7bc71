/* One line for each stack: "comm;outermost;...;leaf COUNT". */
#include "export/export.h"

/* Lines form a tree by their text, which merges stacks that differ only in what is not shown. */
struct step {
    uint32_t parent;
    const char *name;
    bool in_kernel;
    uint64_t count;
};

struct folder {
    struct profile *profile;
    const char **names; /* by location; NULL until it is met */
    VEC(struct step) steps;
    struct map children;
    VEC(uint32_t) path;
};

static uint32_t step_down(struct folder *folder, uint32_t parent, const char *name, bool in_kernel)
{
    uint64_t key = (uint64_t)parent << 1 | in_kernel;
    if (!map_get(&folder->children, key, (uintptr_t)name)) {
        map_put(&folder->children, key, (uintptr_t)name, folder->steps.len);
        vec_add(&folder->steps, {parent, name, in_kernel, 0});
    }
    return map_get(&folder->children, key, (uintptr_t)name);
}

/* Equal names are the same pointer. */
static const char *name_of(struct folder *folder, uint32_t node)
{
    struct profile *profile = folder->profile;
    const struct location *location = profile_location(profile, node);
    if (!location->language)
        return profile_text(profile, location->function);
    const char **name = &folder->names[profile->nodes.at[node].location];
    if (!*name) {
        AUTO_FREE char *full = profile_full_name(profile, location);
        *name = intern_keep(&profile->selection.texts, full);
    }
    return *name;
}

static void add_entry(struct folder *folder, const struct entry *entry, uint64_t count)
{
    const struct profile *profile = folder->profile;
    const struct selection *selection = &profile->selection;
    const char *comm = selection_text(selection, selection->tasks.at[entry->task].comm);
    uint32_t step = step_down(folder, 0, *comm ? comm : "[unnamed]", false);
    if (entry->cut)
        step = step_down(folder, step, "[truncated]", false);
    for (uint32_t node = entry->node; node; node = profile->nodes.at[node].parent)
        vec_add(&folder->path, node);
    while (folder->path.len) {
        uint32_t node = folder->path.at[--folder->path.len];
        step = step_down(folder, step, name_of(folder, node),
                         profile_location(profile, node)->in_kernel);
    }
    folder->steps.at[step].count += count;
}

static void write_line(struct folder *folder, uint32_t leaf, struct buffer *out)
{
    for (uint32_t step = leaf; step; step = folder->steps.at[step].parent)
        vec_add(&folder->path, step);
    while (folder->path.len) {
        const struct step *step = &folder->steps.at[folder->path.at[--folder->path.len]];
        size_t start = out->len;
        buffer_add_text(out, step->name);
        /* The format has no way to quote its separator. */
        for (char *semicolon = out->at + start; (semicolon = strchr(semicolon, ';'));)
            *semicolon = ':';
        buffer_add_text(out, step->in_kernel ? "_[k]" : "");
        buffer_add_text(out, folder->path.len ? ";" : " ");
    }
    buffer_printf(out, "%llu\n", (unsigned long long)folder->steps.at[leaf].count);
}

int folded_write(struct export *export)
{
    AUTO_FREE const char **names = mem_zeroed(export->profile->locations.len, sizeof(*names));
    struct folder folder = {export->profile, names};
    vec_add(&folder.steps, {0});
    /* Where periods differ, a count of samples would give false shares. */
    uint64_t unit = export->request->weight ? 1 : export->profile->summary.period ?: 1;
    int result = 0;
    vec_each(entry, &export->profile->entries) {
        add_entry(&folder, entry, entry->weight / unit);
        result =
            query_check_view(export->query, folder.steps.len * sizeof(struct step) +
                                                folder.children.size * sizeof(struct map_slot));
        if (result < 0)
            break;
    }
    for (uint32_t step = 1; step < folder.steps.len && result == 0; step++) {
        if (folder.steps.at[step].count)
            write_line(&folder, step, &export->pending);
        result = export_flush(export);
    }
    vec_free(&folder.steps);
    map_free(&folder.children);
    vec_free(&folder.path);
    return result;
}
