/* Collection removes the packs that no head leads to. It reads the state from the store's own history, and never from
 * Redis or from memory, either of which could be behind.
 *
 * A shipment builds only on heads that the history names at its start, and ends within hours. So whatever a later
 * commit needs is either needed now, or younger than the time for which all is spared. Threads: any. It blocks. */
#pragma once

#include "bothy/v1/cluster.pb-c.h"
#include "common/store/store.h"
#include "proto/tree/chunk.h"

struct collection {
    struct store *store;
    uint64_t spared_ms;
    bool is_dry_run;
    Bothy__V1__ClusterServiceCollectResponse tally;
};

int collector_run(struct collection *collection, struct err *err);

/* "data/OWNER/HEX". The caller frees it. */
char *collector_pack_name(const char *owner, const struct pack_id *id);
