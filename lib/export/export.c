#include "export/export.h"

#include <strings.h>

#include "query/matching.h"

enum {
    OF_THREADS = PROFILE_STACKS | PROFILE_TASKS,
    OF_NAMES = OF_THREADS | PROFILE_ONLY_COMMS,
    OF_CODE = PROFILE_STACKS | PROFILE_LINES | PROFILE_ADDRESSES
};

static const struct format {
    const char *name;
    int (*write)(struct export *export);
    unsigned detail;
    bool has_times;
} formats[] = {
    {"folded", folded_write, OF_NAMES},
    {"pprof", pprof_write, OF_THREADS | OF_CODE | PROFILE_ANY_SPAN | PROFILE_MAY_REPEAT},
    {"svg", svg_write, OF_NAMES},
    {"perf-script", perf_script_write, OF_THREADS | PROFILE_ADDRESSES | PROFILE_CPUS, true},
    {"callgrind", callgrind_write, PROFILE_STACKS | PROFILE_LINES | PROFILE_ANY_SPAN},
    {"speedscope", speedscope_write, OF_THREADS, true},
    {"speedscope-timed", speedscope_write_timed, OF_THREADS, true},
    {"firefox", firefox_write, OF_THREADS, true},
    {"db", excerpt_write},
};

static int send_pending(struct export *export, size_t least)
{
    struct buffer *pending = &export->pending;
    size_t sent = 0;
    while (pending->len - sent >= least) {
        ProtobufCBinaryData chunk = {MIN(pending->len - sent, WIRE_CHUNK),
                                     (uint8_t *)pending->at + sent};
        TRY(query_send(export->query, WIRE_REPLY(DATA, data, chunk)));
        sent += chunk.len;
    }
    if (sent) {
        memmove(pending->at, pending->at + sent, pending->len - sent);
        buffer_truncate(pending, pending->len - sent);
    }
    return 0;
}

int export_flush(struct export *export)
{
    return send_pending(export, WIRE_CHUNK);
}

static int load(struct export *export, const struct format *format)
{
    const Pmcd__Export *request = export->request;
    export->profile->step_ns = format->has_times;
    if (export->base) {
        TRY(profile_load_pair(export->profile, export->base, export->query, request->filter,
                              request->base_filter, format->detail));
        TRY(matching_check(export->profile, export->base));
    } else {
        TRY(profile_load(export->profile, export->query, request->filter, format->detail));
    }
    return profile_send_summary(export->profile);
}

int export_serve(const struct query *query, const Pmcd__Export *request)
{
    const struct format *format = formats;
    while (format < formats + LENGTH(formats) && strcasecmp(format->name, request->format) != 0)
        format++;
    if (format == formats + LENGTH(formats))
        return fail(query->error, EINVAL,
                    "unknown format '%s'" CURE "use folded, pprof, svg, perf-script, callgrind, "
                    "speedscope, speedscope-timed, firefox or db",
                    request->format);
    if (request->base_filter && format->write != svg_write)
        return fail(query->error, EINVAL, "only svg can show a difference");

    AUTO_PROFILE profile = {0}, base = {0};
    struct export export = {query, request, &profile, request->base_filter ? &base : NULL};
    if (format->detail)
        TRY(load(&export, format));
    int result = format->write(&export) ?: send_pending(&export, 1);
    buffer_free(&export.pending);
    return result;
}
