/* One round of shipping: each recording in turn, until the server has caught up with it. */
#pragma once

#include "push/progress.h"

/* The caller sets the first six fields, and zeroes the rest. */
struct pusher {
    struct shipper shipper;
    const char *db_path;
    char *const *labels;
    bool takes_tails; /* of running recordings too, though the next round sends them again */
    bool resends;
    int64_t source; /* see push/source.h */

    bool has_done_a_round;  /* until then every recording's row is written, as labels may be new */
    uint64_t stored_key;    /* of the last row of `recordings` that the round made */
    int64_t stored_version; /* likewise, or 0 */
    int64_t checked_ns;     /* when the round last checked the shipper's `sent` */
    struct map progress;
    uint64_t samples;  /* sent in all */
    int64_t behind_ns; /* the time that the round has come to, while it has more to send; else 0 */
};

/* `on_step` is called after each shipment. Each round starts from what the server says. */
int round_run(struct pusher *pusher, void (*on_step)(const struct pusher *pusher),
              struct error *error);

static inline void pusher_release(struct pusher *pusher)
{
    shipper_release(&pusher->shipper);
}
