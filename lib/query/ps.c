#include "query/ps.h"

#include "base/text.h"
#include "query/profile.h"
#include "query/rows.h"

/* The integer columns, then the texts. */
#define COLUMNS(_)                                                                                 \
    "id" _ "parent_id" _ "previous_id" _ "pid" _ "uid" _ "started_ns" _ "ended_ns" _ "exit_code" _ \
    "origin" _ "comm" _ "exe" _ "args" _ "cgroup"
enum { ID, PARENT_ID, PREVIOUS_ID, INTEGERS = 8, TEXTS = 5, COMM = INTEGERS + 1 };
static const int64_t null = INT64_MIN;

/* Links are indexes + 1. */
struct image {
    int64_t integers[INTEGERS];
    uint32_t texts[TEXTS];
    uint64_t samples, weight;
    uint32_t first_child, next_sibling, successor;
};

struct visit {
    uint32_t number, depth;
};

struct tree {
    struct profile profile;
    VEC(struct image) images;
    struct map numbers;          /* row id -> index + 1 */
    struct map samples, weights; /* by row id */
    uint32_t first_root;
};

static void add_up(struct map *map, int64_t id, uint64_t amount)
{
    if (amount)
        map_put(map, id, 0, MAX(map_get(map, id, 0) + amount, 1));
}

static int add_image(struct tree *tree, sqlite3_stmt *row)
{
    struct selection *selection = &tree->profile.selection;
    int64_t id = sqlite3_column_int64(row, ID);
    int process = selection_process(selection, id);
    TRY(process);
    struct image image = {.samples = map_get(&tree->samples, id, 0),
                          .weight = map_get(&tree->weights, id, 0)};
    /* Threads and CPUs are known only of samples. */
    bool matches = selection->processes.at[process].matches && !selection->tids.len &&
                   !selection->cpus.len && text_matches(selection->comm, db_column_text(row, COMM));
    if (!matches && !image.samples)
        return 0;
    for (int i = 0; i < INTEGERS; i++)
        image.integers[i] =
            sqlite3_column_type(row, i) == SQLITE_NULL ? null : sqlite3_column_int64(row, i);
    for (int i = 0; i < TEXTS; i++)
        image.texts[i] = selection_keep(selection, row, INTEGERS + i);
    vec_add(&tree->images, image);
    map_put(&tree->numbers, id, 0, tree->images.len);
    return query_check_view(selection->query,
                            tree->images.len * sizeof(struct image) + selection->texts.bytes +
                                selection->processes.len * sizeof(struct selected_process) +
                                (tree->numbers.size + selection->process_numbers.size) *
                                    sizeof(struct map_slot));
}

static int read_images(struct tree *tree)
{
    const struct selection *selection = &tree->profile.selection;
    vec_each(entry, &tree->profile.entries) {
        int64_t id = selection->processes.at[selection->tasks.at[entry->task].process].id;
        add_up(&tree->samples, id, entry->samples);
        add_up(&tree->weights, id, entry->weight);
    }
    AUTO_STATEMENT *row = NULL;
    TRY(db_prepare(selection->query->db,
                   "SELECT " COLUMNS(", ") " FROM process WHERE recording_id = ?"
                                           " AND coalesce(coalesce(ended_ns, used_ns) >= ?, 1) AND "
                                           "coalesce(started_ns < ?, 1) ORDER BY started_ns, id",
                   DB_VALUES(db_integer(selection->recording.message.id),
                             db_integer(selection->since_ns), db_integer(selection->until_ns)),
                   &row, selection->query->error));
    int found;
    while ((found = db_step(row, selection->query->error)) > 0)
        TRY(add_image(tree, row));
    return found;
}

/* Only links to a lower id count, so no file can make a loop. */
static struct image *older_image(const struct tree *tree, const struct image *image, int column)
{
    size_t number = map_get(&tree->numbers, image->integers[column], 0);
    return number && image->integers[column] < image->integers[ID] ? &tree->images.at[number - 1]
                                                                   : NULL;
}

static void link_images(struct tree *tree)
{
    for (uint32_t number = tree->images.len; number; number--) {
        struct image *image = &tree->images.at[number - 1];
        struct image *previous = older_image(tree, image, PREVIOUS_ID),
                     *parent = older_image(tree, image, PARENT_ID);
        if (previous && !previous->successor) {
            previous->successor = number;
            continue;
        }
        uint32_t *first = parent ? &parent->first_child : &tree->first_root;
        image->next_sibling = *first;
        *first = number;
    }
}

static int send_image(const struct tree *tree, const struct image *image, uint32_t depth,
                      struct rows_writer *table)
{
    for (int i = 0; i < INTEGERS; i++)
        rows_add_optional(table, image->integers[i] != null, image->integers[i]);
    for (int i = 0; i < TEXTS; i++)
        rows_add_text(table, profile_text_or_null(&tree->profile, image->texts[i]));
    rows_add_integer(table, depth);
    rows_add_integer(table, (int64_t)image->samples);
    rows_add_integer(table, (int64_t)image->weight);
    return rows_end_row(table);
}

/* An image, its children, what it went on to exec, and then its next sibling. */
static int send_tree(const struct tree *tree)
{
    AUTO_ROWS table;
    TRY(rows_begin(&table, tree->profile.selection.query, COLUMNS(" ") " depth samples weight"));
    VEC(struct visit) todo = {0};
    vec_add(&todo, {tree->first_root, 0});
    int result = 0;
    while (todo.len && result == 0) {
        struct visit visit = todo.at[--todo.len];
        if (!visit.number)
            continue;
        const struct image *image = &tree->images.at[visit.number - 1];
        result = send_image(tree, image, visit.depth, &table);
        vec_add(&todo, {image->next_sibling, visit.depth});
        vec_add(&todo, {image->successor, visit.depth});
        vec_add(&todo, {image->first_child, visit.depth + 1});
    }
    vec_free(&todo);
    return result ?: rows_end(&table);
}

static void tree_release(struct tree *tree)
{
    profile_release(&tree->profile);
    vec_free(&tree->images);
    map_free(&tree->numbers);
    map_free(&tree->samples);
    map_free(&tree->weights);
}

int ps_serve(const struct query *query, const Pmcd__Filter *filter)
{
    CLEANUP(tree_release) struct tree tree = {0};
    TRY(profile_load(&tree.profile, query, filter, PROFILE_TASKS));
    TRY(read_images(&tree));
    link_images(&tree);
    tree.profile.summary.rows = tree.images.len;
    TRY(profile_send_summary(&tree.profile));
    return send_tree(&tree);
}
