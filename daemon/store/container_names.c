#include "store/container_names.h"

#include "base/clock.h"
#include "base/text.h"
#include "format/service.h"
#include "system/containers.h"

enum { MAX_KNOWN = 4096 };
static const int64_t patience = 20 * SECOND, retry_interval = 2 * SECOND;
/* In each such interval, since all recordings' commits wait meanwhile. */
static const int64_t most_time = 100 * MILLISECOND;

static bool look_up(struct container_names *names, struct known_container *container,
                    const char *cgroup)
{
    if (container->name && names->time_spent > most_time)
        return false;
    int64_t began = clock_monotonic();
    AUTO_FREE char *name = containers_find_name(cgroup);
    names->time_spent += clock_monotonic() - began;
    if (name) {
        free(container->name);
        container->name = text_clean(name);
    }
    return container->is_from_runtime = name;
}

static struct known_container *add(struct container_names *names, const char *cgroup)
{
    struct known_container container = {service_short_container_id(cgroup),
                                        .first_process = INT64_MAX, .first_task = INT64_MAX};
    if (!names->reads_no_files && containers_may_know(cgroup) &&
        !look_up(names, &container, cgroup) && container.name)
        container.wanted_until = clock_monotonic() + patience;
    vec_add(&names->known, container);
    return vec_last(&names->known);
}

const char *container_names_find(struct container_names *names, const char *cgroup,
                                 int64_t process_id, int64_t task_id)
{
    if (!cgroup || !(service_container_id(cgroup) || containers_may_know(cgroup)))
        return NULL;
    uint32_t number = intern_text(&names->cgroups, cgroup);
    struct known_container *container =
        number > names->known.len ? add(names, cgroup) : &names->known.at[number - 1];
    container->first_process = MIN(container->first_process, process_id ?: INT64_MAX);
    container->first_task = MIN(container->first_task, task_id ?: INT64_MAX);
    return container->name;
}

static void name_earlier_rows(const struct known_container *container, const char *raw_cgroup,
                              struct writer *writer, int64_t recording_id)
{
    AUTO_FREE char *cgroup = text_clean(raw_cgroup);
    struct db_values values =
        DB_VALUES(db_text(container->name), db_text(cgroup), db_integer(recording_id),
                  db_integer(container->first_process), db_integer(container->first_task));
    writer_run(writer,
               "UPDATE process SET container = ?1"
               " WHERE cgroup = ?2 AND +recording_id = ?3 AND id >= ?4",
               values);
    writer_run(writer,
               "UPDATE task SET container = ?1 WHERE cgroup = ?2 AND id >= ?5"
               " AND (SELECT recording_id FROM process WHERE id = process_id) = ?3",
               values);
}

void container_names_retry(struct container_names *names, struct writer *writer,
                           int64_t recording_id, bool is_last)
{
    int64_t now = clock_monotonic();
    if (now < names->next_retry && !is_last)
        return;
    names->next_retry = now + retry_interval;
    names->time_spent = 0;
    vec_each(container, &names->known) {
        const char *cgroup = intern_get(&names->cgroups, container - names->known.at + 1);
        if (container->wanted_until && look_up(names, container, cgroup))
            name_earlier_rows(container, cgroup, writer, recording_id);
        if (container->is_from_runtime || now > container->wanted_until)
            container->wanted_until = 0;
    }
    if (names->known.len > MAX_KNOWN)
        container_names_release(names);
}

void container_names_release(struct container_names *names)
{
    vec_each(container, &names->known)
        free(container->name);
    vec_free(&names->known);
    intern_free(&names->cgroups);
}
