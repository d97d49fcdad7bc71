/* The rows of one recording for a span within one day, on their way to ClickHouse. */
#pragma once

#include "push/shipper.h"
#include "query/profile.h"

struct shipment {
    uint64_t key;               /* of the recording */
    int64_t since_ns, until_ns; /* reading lowers the second to what fits */
    uint64_t samples;           /* how many it read */
};

/* Adds rows. `profile` has its selection open on the recording, and nothing else. */
int shipment_read(struct shipper *shipper, struct shipment *shipment, struct profile *profile);
/* Adds a gap for what expired in the shipment's span before it could be read. */
void shipment_add_expiry(struct shipper *shipper, const struct shipment *shipment);
