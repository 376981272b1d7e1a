#include "billing/visits/store.h"

#include "common/base/mem.h"
#include "proto/wire/name.h"

#include <inttypes.h>
#include <sys/param.h>

static struct redis_command *add(struct commit *commit, const char *name, const char *tenant, unsigned count) {
    struct redis_command *words = commit_add(commit, name, count + 1);
    redis_addf(words, KEY_VISITS, tenant);
    return words;
}

static void trim(struct commit *commit, const char *tenant, const char *by, uint64_t bound) {
    struct redis_command *words = add(commit, "XTRIM", tenant, 2);
    redis_add(words, slice_str(by));
    redis_addf(words, "%" PRIu64, bound);
}

int visits_put(const Bothy__Internal__V1__Visits *visits, struct visit_bounds bounds, int64_t now_us,
               struct commit *commit, struct err *err) {
    if (name_check("a tenant's name", visits->tenant, err) < 0) return -1;
    for (size_t i = 0; i < visits->n_visits; i++) {
        scoped(buf_free) struct buf packed = { 0 };
        message_pack(visits->visits[i], &packed);
        struct redis_command *words = add(commit, "XADD", visits->tenant, 3);
        redis_add(words, slice_str("*"));
        redis_add(words, slice_str(VISITS_VERSION));
        redis_add(words, buf_slice(&packed));
    }
    uint64_t now_ms = (uint64_t)now_us / 1000, retention_ms = MIN(bounds.retention_ms, now_ms);
    trim(commit, visits->tenant, "MAXLEN", bounds.entries);
    trim(commit, visits->tenant, "MINID", now_ms - retention_ms);
    redis_addf(add(commit, "PEXPIRE", visits->tenant, 1), "%" PRIu64, retention_ms);
    return 0;
}
