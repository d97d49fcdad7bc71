#include "export/threads.h"

static int compare_threads(const void *a, const void *b)
{
    const struct export_thread *first = a, *second = b;
    return COMPARE(second->weight, first->weight) ?: COMPARE(first->task->tid, second->task->tid);
}

export_thread_list export_threads_of(const struct profile *profile)
{
    export_thread_list threads = {0};
    AUTO_MAP numbers = {0};
    vec_each(entry, &profile->entries) {
        const struct selected_task *task = &profile->selection.tasks.at[entry->task];
        size_t number = map_get(&numbers, task->thread_id, 0);
        if (!number) {
            vec_add(&threads, {0});
            map_put(&numbers, task->thread_id, 0, number = threads.len);
        }
        struct export_thread *thread = &threads.at[number - 1];
        thread->task = task;
        thread->process = &profile->selection.processes.at[task->process];
        thread->weight += entry->weight;
        vec_add(&thread->entries, entry);
    }
    vec_sort(&threads, compare_threads);
    return threads;
}

void export_threads_release(export_thread_list *threads)
{
    vec_each(thread, threads)
        vec_free(&thread->entries);
    vec_free(threads);
}
