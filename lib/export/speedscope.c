/*
 * speedscope's own format, with a profile for each thread. Its sampled kind has weights but no
 * times, so there samples follow each other without gaps. Its evented kind has the times.
 */
#include <inttypes.h>

#include "export/export.h"
#include "export/threads.h"
#include "wire/describe.h"
#include "json/reply.h"

enum { TRUNCATED_FRAME };

struct speedscope {
    struct export *export;
    export_thread_list threads;
    struct map numbers;      /* (function, module) -> frame */
    VEC(uint32_t) locations; /* of the frames, from 1 on */
    id_list stack, open;     /* frames, from the leaf and from the root */
    bool has_events;
};

static void speedscope_release(struct speedscope *writer)
{
    export_threads_release(&writer->threads);
    map_free(&writer->numbers);
    vec_free(&writer->locations);
    vec_free(&writer->stack);
    vec_free(&writer->open);
}

static void find_stack(struct speedscope *writer, const struct entry *entry)
{
    const struct profile *profile = writer->export->profile;
    writer->stack.len = 0;
    for (uint32_t node = entry->node; node; node = profile->nodes.at[node].parent) {
        const struct location *location = profile_location(profile, node);
        if (!map_get(&writer->numbers, location->function, location->module)) {
            vec_add(&writer->locations, profile->nodes.at[node].location);
            map_put(&writer->numbers, location->function, location->module, writer->locations.len);
        }
        vec_add(&writer->stack, map_get(&writer->numbers, location->function, location->module));
    }
    if (entry->cut)
        vec_add(&writer->stack, TRUNCATED_FRAME);
}

static int write_samples(struct speedscope *writer, const struct export_thread *thread)
{
    const struct profile *profile = writer->export->profile;
    struct buffer *out = &writer->export->pending;
    buffer_add_text(out, "\"type\":\"sampled\",\"samples\":[");
    vec_each(entry, &thread->entries) {
        find_stack(writer, *entry);
        buffer_add_text(out, entry == thread->entries.at ? "[" : ",[");
        for (size_t i = writer->stack.len; i--;)
            buffer_printf(out, i ? "%u," : "%u", writer->stack.at[i]);
        buffer_add_text(out, "]");
        TRY(export_flush(writer->export));
    }
    buffer_add_text(out, "],\"weights\":[");
    vec_each(entry, &thread->entries) {
        buffer_printf(out, "%s%" PRIu64, entry == thread->entries.at ? "" : ",", (*entry)->weight);
        TRY(export_flush(writer->export));
    }
    uint64_t start = 0, end = thread->weight;
    if (export_weighs_time(profile)) {
        const struct entry *last = *vec_last(&thread->entries);
        start = export_start_of(profile, thread->entries.at[0]);
        end = MAX(start + thread->weight, export_start_of(profile, last) + last->weight);
    }
    buffer_printf(out, "],\"startValue\":%" PRIu64 ",\"endValue\":%" PRIu64 "}", start, end);
    return 0;
}

static void add_event(struct speedscope *writer, char type, uint32_t frame, uint64_t time)
{
    struct buffer *out = &writer->export->pending;
    buffer_printf(out, "%s{\"type\":\"%c\",\"frame\":%u,\"at\":%" PRIu64 "}",
                  writer->has_events ? "," : "", type, frame, time);
    writer->has_events = true;
}

static void close_frames(struct speedscope *writer, size_t kept, uint64_t time)
{
    while (writer->open.len > kept)
        add_event(writer, 'C', writer->open.at[--writer->open.len], time);
}

static int write_events(struct speedscope *writer, const struct export_thread *thread)
{
    struct buffer *out = &writer->export->pending;
    const id_list *stack = &writer->stack;
    buffer_add_text(out, "\"type\":\"evented\",\"events\":[");
    writer->has_events = false;
    uint64_t time = 0;
    vec_each(entry, &thread->entries) {
        find_stack(writer, *entry);
        /* Timers waver, so a sample that is nearly next to the one before is put next to it. */
        uint64_t start = export_start_of(writer->export->profile, *entry);
        bool follows = start <= time + (*entry)->weight / 2;
        size_t kept = 0;
        while (follows && kept < MIN(writer->open.len, stack->len) &&
               writer->open.at[kept] == stack->at[stack->len - 1 - kept])
            kept++;
        close_frames(writer, kept, time);
        time = follows ? time : start;
        for (size_t i = stack->len - kept; i--;) {
            add_event(writer, 'O', stack->at[i], time);
            vec_add(&writer->open, stack->at[i]);
        }
        time += (*entry)->weight;
        TRY(export_flush(writer->export));
    }
    close_frames(writer, 0, time);
    buffer_printf(out, "],\"startValue\":0,\"endValue\":%" PRIu64 "}", time);
    return 0;
}

static int write_frames(struct speedscope *writer)
{
    const struct profile *profile = writer->export->profile;
    struct buffer *out = &writer->export->pending;
    buffer_add_text(out, "\"shared\":{\"frames\":[{\"name\":\"[truncated]\"}");
    vec_each(index, &writer->locations) {
        const struct location *location = &profile->locations.at[*index];
        buffer_add_text(out, ",{\"name\":");
        json_add_text(out, profile_text(profile, location->function));
        buffer_add_text(out, ",\"file\":");
        json_add_text(out, profile_text(profile, location->module));
        buffer_add_text(out, "}");
        TRY(export_flush(writer->export));
    }
    buffer_add_text(out, "]}");
    return 0;
}

static int write_all(struct export *export,
                     int (*write_thread)(struct speedscope *, const struct export_thread *))
{
    const struct profile *profile = export->profile;
    struct buffer *out = &export->pending;
    CLEANUP(speedscope_release) struct speedscope writer = {export, export_threads_of(profile)};
    AUTO_FREE char *title = describe_totals(&profile->summary);
    buffer_add_text(out, "{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\","
                         "\"exporter\":\"pmcd\",\"name\":");
    json_add_text(out, title);
    buffer_add_text(out, ",\"profiles\":[");
    vec_each(thread, &writer.threads) {
        AUTO_FREE char *name =
            mem_printf("%s (%s%s%d/%d)", profile_text(profile, thread->task->comm),
                       profile_text(profile, thread->process->host),
                       thread->process->host ? " " : "", thread->process->pid, thread->task->tid);
        buffer_add_text(out, thread == writer.threads.at ? "{\"name\":" : ",{\"name\":");
        json_add_text(out, name);
        buffer_printf(out, ",\"unit\":\"%s\",",
                      export_weighs_time(profile) || text_equal(profile->summary.unit, "bytes")
                          ? profile->summary.unit
                          : "none");
        TRY(write_thread(&writer, thread));
    }
    buffer_add_text(out, "],");
    TRY(write_frames(&writer));
    buffer_add_text(out, "}\n");
    return 0;
}

int speedscope_write(struct export *export)
{
    return write_all(export, write_samples);
}

int speedscope_write_timed(struct export *export)
{
    if (!export_weighs_time(export->profile))
        return fail(export->query->error, EINVAL,
                    "speedscope-timed is for events that measure time, and %s does not" CURE
                    "use speedscope or firefox",
                    export->profile->summary.event);
    return write_all(export, write_events);
}
