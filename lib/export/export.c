#include "export/export.h"

#include <strings.h>

static const struct format {
    const char *name;
    unsigned detail;
    int (*write)(struct export *export);
} formats[] = {
    {"folded", PROFILE_STACKS | PROFILE_TASKS, folded_write},
};

static int send_pending(struct export *export, size_t least)
{
    struct buffer *pending = &export->pending;
    size_t sent = 0;
    while (pending->len - sent >= least) {
        ProtobufCBinaryData chunk = {MIN(pending->len - sent, WIRE_CHUNK),
                                     (uint8_t *)pending->at + sent};
        TRY(query_send(export->profile->selection.query, WIRE_REPLY(DATA, data, chunk)));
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

int export_serve(const struct query *query, const Pmcd__Export *request)
{
    const struct format *format = formats;
    while (format < formats + LENGTH(formats) && strcasecmp(format->name, request->format) != 0)
        format++;
    if (format == formats + LENGTH(formats))
        return fail(query->error, EINVAL, "unknown format '%s'; use --format folded",
                    request->format);

    AUTO_PROFILE profile = {0};
    TRY(profile_load(&profile, query, request->filter, format->detail));
    TRY(profile_send_summary(&profile));
    struct export export = {&profile, request, {0}};
    int result = format->write(&export) ?: send_pending(&export, 1);
    buffer_free(&export.pending);
    return result;
}
