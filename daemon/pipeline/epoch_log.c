#include "pipeline/epoch_log.h"

#include <string.h>

void epoch_log_add(struct epoch_log *log, const uint64_t epochs[EPOCHS], int64_t sent,
                   int64_t answered)
{
    struct epoch_entry entry = {.since = answered, .until = sent};
    memcpy(entry.epochs, epochs, sizeof(entry.epochs));
    struct epoch_entry *last = log->count ? &log->entries[log->count - 1] : NULL;
    if (last && memcmp(last->epochs, epochs, sizeof(entry.epochs)) == 0) {
        last->until = sent;
        return;
    }
    if (log->count == EPOCH_LOG_LENGTH)
        memmove(log->entries, log->entries + 1, --log->count * sizeof(entry));
    log->entries[log->count++] = entry;
}

enum epoch_lookup epoch_log_find(const struct epoch_log *log, struct app_moment *moment)
{
    const struct epoch_entry *before = NULL, *after = NULL;
    for (size_t i = log->count; i-- && !before;) {
        after = log->entries[i].until >= moment->time ? &log->entries[i] : after;
        before = log->entries[i].since <= moment->time ? &log->entries[i] : NULL;
    }
    if (!before)
        return EPOCHS_TOO_EARLY;
    for (size_t i = 0; i < EPOCHS; i++)
        moment->epochs[i] =
            (struct epoch_range){before->epochs[i], after ? after->epochs[i] : UINT64_MAX};
    return after ? EPOCHS_FOUND : EPOCHS_TOO_LATE;
}
