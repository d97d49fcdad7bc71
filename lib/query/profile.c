#include "query/profile.h"

#include "query/stacks.h"

static void add_sample(struct profile *profile, struct map *numbers, struct entry entry)
{
    uint64_t key = (uint64_t)entry.task << 16 | entry.cpu;
    size_t number = map_get(numbers, entry.stack_id, key);
    if (number) {
        profile->entries.at[number - 1].samples++;
        profile->entries.at[number - 1].weight += entry.weight;
    } else {
        vec_add(&profile->entries, entry);
        map_put(numbers, entry.stack_id, key, profile->entries.len);
    }
}

static int scan_samples(struct profile *profile)
{
    struct selection *selection = &profile->selection;
    struct error *error = selection->query->error;
    AUTO_STATEMENT *row = NULL;
    TRY(db_prepare(selection->query->db,
                   "SELECT cpu, task_id, stack_id, coalesce(weight, ?) FROM sample"
                   " WHERE channel_id = ? AND time_ns >= ? AND time_ns < ?",
                   DB_VALUES(db_integer((int64_t)selection->period),
                             db_integer(selection->channel_id), db_integer(selection->since_ns),
                             db_integer(selection->until_ns)),
                   &row, error));
    AUTO_MAP numbers = {0};
    int found;
    while ((found = db_step(row, error)) > 0) {
        int cpu = sqlite3_column_int(row, 0),
            task = selection_task(selection, sqlite3_column_int64(row, 1));
        TRY(task);
        if (!selection->tasks.at[task].matches ||
            (selection->cpus.len && !id_list_has(&selection->cpus, cpu)))
            continue;
        add_sample(profile, &numbers,
                   (struct entry){.stack_id = sqlite3_column_int64(row, 2),
                                  .samples = 1,
                                  .weight = sqlite3_column_int64(row, 3),
                                  .task = profile->detail & PROFILE_TASKS ? task : 0,
                                  .cpu = profile->detail & PROFILE_CPUS ? cpu : 0});
    }
    return found;
}

static int summarize(struct profile *profile)
{
    struct selection *selection = &profile->selection;
    Pmcd__Summary *summary = &profile->summary;
    pmcd__summary__init(summary);
    summary->recording = &selection->recording.message;
    summary->event = (char *)selection_text(selection, selection->event);
    summary->unit = (char *)selection_text(selection, selection->unit);
    vec_each(entry, &profile->entries) {
        summary->total += entry->weight;
        summary->samples += entry->samples;
        summary->truncated += entry->cut ? entry->samples : 0;
        summary->too_deep += entry->cut == CUT_STACK_COPY ? entry->samples : 0;
    }
    int64_t lost;
    TRY(db_get_integer(
        selection->query->db,
        "SELECT sum(count) FROM loss WHERE recording_id = ? AND time_ns >= ? AND time_ns < ?"
        " AND unit = 'samples'",
        DB_VALUES(db_integer(summary->recording->id), db_integer(selection->since_ns),
                  db_integer(selection->until_ns)),
        &lost, selection->query->error));
    summary->lost = lost;
    return selection_measure_gaps(selection, &summary->gap_ns);
}

int profile_load(struct profile *profile, const struct query *query, const Pmcd__Filter *filter,
                 unsigned detail)
{
    profile->detail = detail;
    TRY(selection_open(&profile->selection, query, filter));
    TRY(scan_samples(profile));
    TRY(stacks_resolve(profile));
    return summarize(profile);
}

int profile_send_summary(struct profile *profile)
{
    selection_end_reading(&profile->selection);
    return query_send(profile->selection.query, WIRE_REPLY(SUMMARY, summary, &profile->summary));
}

void profile_release(struct profile *profile)
{
    selection_release(&profile->selection);
    vec_free(&profile->locations);
    vec_free(&profile->nodes);
    vec_free(&profile->entries);
}
