#include "edge/gate/share.h"

#include "common/base/rate.h"
#include "common/base/text.h"

#include <inttypes.h>

struct share {
    struct rate rates[SHARE_KIND_COUNT];
    uint64_t open[SHARE_KIND_COUNT];
    size_t held_bytes;
    char tenant[];
};

static const char *const kind_names[] = { [SHARE_CALLS] = "API calls",
                                          [SHARE_ROUTE_REQUESTS] = "requests to routes",
                                          [SHARE_CONNECTIONS] = "connections to routes" };

static struct share *share_of(struct shares *shares, const char *tenant) {
    struct share *share = map_get(&shares->by_tenant, tenant);
    if (share) return share;
    share = mem_alloc(1, sizeof *share + strlen(tenant) + 1);
    memcpy(share->tenant, tenant, strlen(tenant) + 1);
    map_put(&shares->by_tenant, tenant, share);
    return share;
}

static int retry_after(unsigned wait_ms, struct err *err) {
    err->retry_after_ms = wait_ms;
    return -1;
}

static void set_held(struct shares *shares, struct seat *seat, size_t bytes) {
    shares->held_bytes = shares->held_bytes - seat->held_bytes + bytes;
    seat->share->held_bytes = seat->share->held_bytes - seat->held_bytes + bytes;
    seat->held_bytes = bytes;
}

static int hold(struct shares *shares, struct seat *seat, size_t bytes, struct err *err) {
    size_t tenant_bytes_max = shares->held_bytes_max / SHARE_BYTES_PARTS;
    size_t more = bytes > seat->held_bytes ? bytes - seat->held_bytes : 0;
    bool own_fault = seat->share->tenant[0] && more > tenant_bytes_max - seat->share->held_bytes;
    if (own_fault || more > shares->held_bytes_max - shares->held_bytes) {
        err_set(err, ERR_RESOURCE_EXHAUSTED, 0,
                "%s would hold over %s of large messages at this edge; try again, with fewer at once or smaller ones",
                own_fault ? "the tenant's calls" : "all calls together",
                text_size(own_fault ? tenant_bytes_max : shares->held_bytes_max).text);
        return retry_after(SHARE_RETRY_MS, err);
    }
    set_held(shares, seat, bytes);
    return 0;
}

static void leave_seat(struct shares *shares, struct seat *seat) {
    if (!seat->share) return;
    set_held(shares, seat, 0);
    take_ptr(&seat->share)->open[seat->kind]--;
}

static int take_seat(struct shares *shares, struct seat *seat, const char *tenant, uint32_t per_second, uint64_t now_us,
                     struct err *err) {
    struct share *share = share_of(shares, tenant);
    enum share_kind kind = seat->kind;
    if (tenant[0] && share->open[kind] >= shares->open_max[kind]) {
        err_set(err, ERR_RESOURCE_EXHAUSTED, 0,
                "the tenant has %" PRIu64
                " %s open at this edge, which is the most allowed; try again when one has ended",
                share->open[kind], kind_names[kind]);
        return retry_after(SHARE_RETRY_MS, err);
    }
    unsigned wait_ms = rate_take(&share->rates[kind], per_second, now_us);
    if (wait_ms) {
        err_set(err, ERR_RATE_LIMITED, 0,
                "the tenant's quota of %s is %u a second; try again in %u ms, or ask the operator to raise it",
                kind_names[kind], per_second, wait_ms);
        return retry_after(wait_ms, err);
    }
    size_t held_bytes = seat->held_bytes;
    leave_seat(shares, seat);
    seat->share = share;
    share->open[kind]++;
    return hold(shares, seat, held_bytes, err);
}

int share_take_seat(struct shares *shares, struct seat *seat, const char *tenant, uint32_t per_second, uint64_t now_us,
                    struct err *err) {
    if (seat->share && text_equal(seat->share->tenant, tenant)) return 0;
    (void)pthread_mutex_lock(&shares->lock);
    int rc = take_seat(shares, seat, tenant, per_second, now_us, err);
    (void)pthread_mutex_unlock(&shares->lock);
    return rc;
}

int share_hold(struct shares *shares, struct seat *seat, size_t bytes, struct err *err) {
    if (bytes <= SHARE_SMALL_BYTES) bytes = 0;
    if (bytes == seat->held_bytes) return 0;
    (void)pthread_mutex_lock(&shares->lock);
    int rc = hold(shares, seat, bytes, err);
    (void)pthread_mutex_unlock(&shares->lock);
    return rc;
}

void share_leave_seat(struct shares *shares, struct seat *seat) {
    (void)pthread_mutex_lock(&shares->lock);
    leave_seat(shares, seat);
    (void)pthread_mutex_unlock(&shares->lock);
}

static bool is_at_rest(const struct share *share, uint64_t now_us) {
    for (size_t kind = 0; kind < SHARE_KIND_COUNT; kind++)
        if (share->open[kind] || share->rates[kind].busy_until_ns / 1000 >= now_us) return false;
    return true;
}

void shares_sweep(struct shares *shares, uint64_t now_us) {
    (void)pthread_mutex_lock(&shares->lock);
    MAP_FOREACH(entry, &shares->by_tenant)
        if (is_at_rest(entry->value, now_us)) free(map_remove(&shares->by_tenant, entry->key));
    (void)pthread_mutex_unlock(&shares->lock);
}
