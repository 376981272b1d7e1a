/* What makes this billing the only one. In Redis each commit checks its own session. In the store nothing is written
 * once the lease may have passed to another, and senders heed only the highest epoch. */
#include "billing/ledger/archive.h"
#include "billing/usage/sample.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/crypto.h"
#include "common/store/store.h"
#include "common/thread.h"

#include "billing/billing.h"
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#define EPOCHS "billing/epochs"
#define EPOCH_ORIGIN_S \
    1767225600 /* A new store's first is the seconds since then, and so above any earlier store's. \
                */
#define LEASE_WAIT_MS 10000
#define LEASE_LOOK_MS 50

static int await_lease(void *lease, struct err *err) {
    for (uint64_t waited_ms = 0; !lease_is_fresh(lease); waited_ms += LEASE_LOOK_MS) {
        if (waited_ms >= LEASE_WAIT_MS)
            return err_set(err, ERR_UNAVAILABLE, 0, "billing cannot renew its lease in Redis; try again");
        if (thread_sleep(LEASE_LOOK_MS, err) < 0) return -1;
    }
    return 0;
}

static struct short_text name_of(uint64_t epoch) {
    struct short_text name;
    (void)snprintf(name.text, sizeof name.text, EPOCHS "/%010" PRIu64, epoch);
    return name;
}

int term_claim(struct billing *billing, const struct lease *lease, struct err *err) {
    store_set_guard(billing->store, await_lease, (void *)lease);
    scoped(map_drop) struct map epochs = { 0 };
    if (store_check_create(billing->store, "billing/probe", err) < 0 ||
        store_list(billing->store, EPOCHS, &epochs, err) < 0)
        return -1;
    uint64_t last = (uint64_t)MAX(clock_wall_us() / US_PER_S - EPOCH_ORIGIN_S, 0), epoch;
    if (epochs.count && !text_parse_u64(map_last(&epochs)->key, &last))
        return err_set(err, ERR_DATA_LOSS, 0, EPOCHS "/%s in the store is none of ours; remove it",
                       map_last(&epochs)->key);
    char claimant[ID_CHARS + 1];
    crypto_random_word(claimant, ID_CHARS);
    if (store_put(billing->store, name_of(last + 1).text, slice_str(claimant), STORE_CREATE, err) < 0)
        return err->reason == ERR_ALREADY_EXISTS ? err_set(err, ERR_UNAVAILABLE, 0, "another billing is starting") : -1;
    billing->epoch = (uint32_t)last + 1;
    MAP_FOREACH(entry, &epochs)
        if (text_parse_u64(entry->key, &epoch) && epoch < last &&
            store_remove(billing->store, name_of(epoch).text, err) < 0)
            return -1;
    log_info("epoch %" PRIu32, billing->epoch);
    return 0;
}

void term_write_metrics(void *ctx, struct buf *out) {
    const struct billing *billing = ctx;
    size_t silent_count = 0;
    MAP_FOREACH(entry, &billing->members.names) silent_count += !delivery_is_open(billing, entry->key);
    metrics_write_gauge(out, "bothy_billing_ready", "1 while billing can reach Redis.", billing->is_ready);
    metrics_write_gauge(out, "bothy_billing_silent_nodes", "Nodes that are not delivering their usage.",
                        (double)silent_count);
    metrics_write_gauge(out, "bothy_billing_archived_time_seconds", "The usage before this is in the store.",
                        (double)archiver_stored_hour(billing->archiver) * SECONDS_PER_HOUR);
}
