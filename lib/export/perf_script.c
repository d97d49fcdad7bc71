/* The text of 'perf script': for each sample a header line, and its frames from the leaf up. */
#include <ctype.h>
#include <inttypes.h>

#include "base/clock.h"
#include "export/export.h"
#include "export/resample.h"

/* Its readers go by patterns, and the format has no quoting: what could fool them becomes '_'. */
static void add_comm(struct buffer *out, const char *comm)
{
    for (const char *at = *comm ? comm : "[unnamed]"; *at; at++) {
        bool misleads = (*at == ' ' && (at == comm || !isalpha((unsigned char)at[1]))) ||
                        (at == comm && strchr("#{", *at));
        buffer_add(out, misleads ? "_" : at, 1);
    }
    if (strlen(comm) == 1) /* speedscope wants two characters */
        buffer_add_text(out, " ");
}

/* Readers cut an offset off a name, and Firefox Profiler skips a name that starts with '('. */
static bool needs_brackets(const char *function)
{
    const char *plus = strrchr(function, '+');
    return *function == '(' || (plus && strncmp(plus, "+0x", 3) == 0);
}

static void add_frame(struct buffer *out, const struct profile *profile,
                      const struct location *location)
{
    const struct binary *binary = &profile->binaries.at[location->binary];
    const char *path = profile_text(profile, binary->path),
               *function = profile_text(profile, location->function);
    buffer_printf(out, needs_brackets(function) ? "\t%16" PRIx64 " [%s] (" : "\t%16" PRIx64 " %s (",
                  location->address, function);
    size_t start = out->len;
    buffer_add_text(out, binary->is_kernel && strcmp(path, "[kernel]") == 0 ? "[kernel.kallsyms]"
                                                                            : path);
    for (char *misleading = out->at + start; (misleading = strpbrk(misleading, "() "));)
        *misleading = '_';
    buffer_add_text(out, ")\n");
}

static int write_sample(struct export *export, const struct draw *draw)
{
    const struct profile *profile = export->profile;
    const struct entry *entry = draw->entry;
    const struct selected_task *task = &profile->selection.tasks.at[entry->task];
    int32_t pid = profile->selection.processes.at[task->process].pid;
    struct buffer *out = &export->pending;
    add_comm(out, profile_text(profile, task->comm));
    buffer_printf(out, " %d/%d [%03u] %" PRId64 ".%06" PRId64 ": %10" PRIu64 " %s:\n", MAX(pid, 0),
                  MAX(task->tid, 0), entry->cpu, draw->time_ns / SECOND,
                  draw->time_ns % SECOND / MICROSECOND, draw->weight, profile->summary.event);
    for (uint32_t node = entry->node; node; node = profile->nodes.at[node].parent)
        add_frame(out, profile, profile_location(profile, node));
    buffer_add_text(out, entry->cut ? "\t               0 [truncated] ([unknown])\n\n" : "\n");
    return export_flush(export);
}

int perf_script_write(struct export *export)
{
    const struct profile *profile = export->profile;
    const Pmcd__Summary *summary = &profile->summary;
    if (export->request->weight || summary->period * profile->entries.len == summary->total) {
        vec_each(entry, &profile->entries)
            TRY(write_sample(export, &(struct draw){entry->time_ns, entry->weight, entry}));
        return 0;
    }
    /* Most readers ignore the period. */
    draw_list draws = {0};
    int result = resample(profile, &draws);
    for (size_t i = 0; i < draws.len && result == 0; i++)
        result = write_sample(export, &draws.at[i]);
    vec_free(&draws);
    return result;
}
