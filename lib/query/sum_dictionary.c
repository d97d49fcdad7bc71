#include "query/sum_dictionary.h"

#include "db/scan.h"

struct loading {
    struct sum_dictionary *dictionary;
    struct profile *profile;
};

int sum_dictionary_damaged(const struct profile *profile)
{
    return fail(profile->selection.query->error, DB_DAMAGED,
                "the database is damaged: a sum refers to what is not there" CURE
                "restore the file, or delete the recording");
}

static uint32_t keep(struct profile *profile, sqlite3_value *column)
{
    const char *text = (const char *)sqlite3_value_text(column);
    return text ? intern_clean(&profile->selection.texts, text) : 0;
}

static int take_task(void *context, sqlite3_value **columns)
{
    const struct loading *loading = context;
    struct profile *profile = loading->profile;
    struct identity_facts facts = {keep(profile, columns[1]), keep(profile, columns[2]),
                                   keep(profile, columns[3]), keep(profile, columns[4]),
                                   keep(profile, columns[5])};
    vec_add(&loading->dictionary->tasks,
            selection_add_summed_task(&profile->selection, keep(profile, columns[0]), facts));
    return 0;
}

static int take_frame(void *context, sqlite3_value **columns)
{
    const struct loading *loading = context;
    struct profile *profile = loading->profile;
    struct location location = {keep(profile, columns[0]),
                                keep(profile, columns[1]),
                                .language =
                                    language_find((const char *)sqlite3_value_text(columns[2])),
                                .in_kernel = sqlite3_value_int(columns[3]),
                                .is_inlined = sqlite3_value_int(columns[4]),
                                .is_runtime = sqlite3_value_int(columns[5])};
    if (!location.function || !location.module)
        return sum_dictionary_damaged(profile);
    vec_add(&loading->dictionary->locations, profile_add_named(profile, location));
    return 0;
}

static int take_node(void *context, sqlite3_value **columns)
{
    struct sum_dictionary *dictionary = ((const struct loading *)context)->dictionary;
    uint64_t parent = sqlite3_value_int64(columns[0]), frame = sqlite3_value_int64(columns[1]);
    if (parent > dictionary->nodes.len || frame - 1 >= dictionary->locations.len)
        return sum_dictionary_damaged(((const struct loading *)context)->profile);
    vec_add(&dictionary->nodes, {parent, frame});
    return 0;
}

static int scan(struct loading *loading, const char *sql, struct db_values values,
                scan_visitor *visit)
{
    const struct query *query = loading->profile->selection.query;
    AUTO_STATEMENT *statement = NULL;
    TRY(scan_prepare(query->db, sql, &statement, query->error));
    return scan_run(statement, values, visit, loading, query->error);
}

int sum_dictionary_load(struct sum_dictionary *dictionary, struct profile *profile,
                        const struct sum_step *step)
{
    struct loading loading = {dictionary, profile};
    struct db_value id = db_integer(step->dictionary_id);
    bool wants_stacks = profile->detail & PROFILE_STACKS;
    if (dictionary->id != step->dictionary_id) {
        sum_dictionary_release(dictionary);
        dictionary->id = step->dictionary_id;
        TRY(scan(&loading,
                 "SELECT each_row(comm, process_comm, exe, script, cgroup, container)"
                 " FROM sum_task WHERE dictionary_id = ?",
                 DB_VALUES(id), take_task));
        if (wants_stacks)
            TRY(scan(&loading,
                     "SELECT each_row(function, module, language, kernel, inlined, runtime)"
                     " FROM sum_frame WHERE dictionary_id = ?",
                     DB_VALUES(id), take_frame));
    }
    if (!wants_stacks || (int64_t)dictionary->nodes.len >= step->nodes)
        return 0;
    return scan(&loading,
                "SELECT each_row(parent_id, frame_id) FROM sum_node"
                " WHERE dictionary_id = ? AND id > ? AND id <= ?",
                DB_VALUES(id, db_integer((int64_t)dictionary->nodes.len), db_integer(step->nodes)),
                take_node);
}

const struct sum_node *sum_dictionary_node(struct sum_dictionary *dictionary,
                                           struct profile *profile, int64_t id)
{
    if ((uint64_t)id - 1 >= dictionary->nodes.len)
        return NULL;
    struct sum_node *nodes = dictionary->nodes.at;
    bool wants_callers = !(profile->detail & PROFILE_ONLY_LEAVES);
    for (uint32_t at = id; at && !nodes[at - 1].node; at = wants_callers ? nodes[at - 1].parent : 0)
        vec_add(&dictionary->path, at);
    while (dictionary->path.len) {
        struct sum_node *node = &nodes[dictionary->path.at[--dictionary->path.len] - 1];
        struct sum_node parent =
            node->parent && wants_callers ? nodes[node->parent - 1] : (struct sum_node){0};
        uint32_t location = dictionary->locations.at[node->frame - 1];
        const char *module = profile_text(profile, profile->locations.at[location].module);
        node->node = profile_add_child(profile, parent.node, location);
        node->is_folded = parent.is_folded || (*module == '[' && text_equal(module, SUM_FOLDED));
    }
    return &nodes[id - 1];
}

void sum_dictionary_release(struct sum_dictionary *dictionary)
{
    vec_free(&dictionary->tasks);
    vec_free(&dictionary->locations);
    vec_free(&dictionary->nodes);
    vec_free(&dictionary->path);
}
