/* Removes the audit entries that are older than the retention, a batch at a time. */
#include "billing/audit/store.h"
#include "billing/billing.h"
#include "common/base/clock.h"
#include "common/base/log.h"

#include <sys/param.h>

#define BATCH_ENTRIES 500
#define INTERVAL_MS_MAX 60000

static void on_expired(void *ctx, const redisReply *reply, const struct err *err) {
    struct billing *billing = ctx;
    if (err && err->reason != ERR_UNAVAILABLE) log_error("cannot remove old audit entries: %s", err->text);
    bool has_more = !err && reply->integer == BATCH_ENTRIES;
    timer_start(billing->expiry_timer, has_more ? 0 : MIN(billing->settings->audit_retention_ms, INTERVAL_MS_MAX));
}

void audit_expire(void *ctx) {
    struct billing *billing = ctx;
    if (!billing->is_ready) return;
    int64_t now_ms = clock_wall_us() / 1000;
    int64_t oldest_ms = now_ms - (int64_t)MIN(billing->settings->audit_retention_ms, (uint64_t)now_ms);
    scoped(drop_mem) char *script = mem_printf("%sreturn audit_expire(ARGV[1], %d)", audit_procedures, BATCH_ENTRIES);
    redis_call(billing->redis, on_expired, billing, "EVAL", script, "0", audit_time_mark(oldest_ms * 1000).text);
}
