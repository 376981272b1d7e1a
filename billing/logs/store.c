#include "billing/logs/store.h"

#include "common/base/mem.h"
#include "common/base/text.h"
#include "proto/wire/message.h"
#include "proto/wire/name.h"

#include <inttypes.h>
#include <sys/param.h>

static const struct {
    const char *key, *name;
    const ProtobufCMessageDescriptor *line;
} kinds[LOG_KINDS] = {
    [LOG_ACCESS] = { "billing:visits", "access", &bothy__v1__visit__descriptor },
    [LOG_EGRESS] = { "billing:egress", "egress", &bothy__v1__egress_decision__descriptor },
};

char *log_key(enum log_kind kind, const char *tenant) { return mem_printf("%s:%s", kinds[kind].key, tenant); }

static struct redis_command *add(struct commit *commit, const char *name, const char *key, unsigned count) {
    struct redis_command *words = commit_add(commit, name, count + 1);
    redis_add(words, slice_str(key));
    return words;
}

static void trim(struct commit *commit, const char *key, const char *by, uint64_t bound) {
    struct redis_command *words = add(commit, "XTRIM", key, 2);
    redis_add(words, slice_str(by));
    redis_addf(words, "%" PRIu64, bound);
}

int log_put(enum log_kind kind, const char *tenant, const void *lines, size_t count, struct log_bounds bounds,
            int64_t now_us, struct commit *commit, struct err *err) {
    if (name_check("a tenant's name", tenant, err) < 0) return -1;
    scoped(drop_mem) char *key = log_key(kind, tenant);
    for (size_t i = 0; i < count; i++) {
        scoped(buf_free) struct buf packed = { 0 };
        message_pack(((ProtobufCMessage *const *)lines)[i], &packed);
        struct redis_command *words = add(commit, "XADD", key, 3);
        redis_add(words, slice_str("*"));
        redis_add(words, slice_str(LOG_VERSION));
        redis_add(words, buf_slice(&packed));
    }
    uint64_t now_ms = (uint64_t)now_us / 1000, retention_ms = MIN(bounds.retention_ms, now_ms);
    trim(commit, key, "MAXLEN", bounds.entries);
    trim(commit, key, "MINID", now_ms - retention_ms);
    redis_addf(add(commit, "PEXPIRE", key, 1), "%" PRIu64, retention_ms);
    return 0;
}

void *log_unpack(enum log_kind kind, const redisReply *fields, struct err *err) {
    if (fields->elements == 2 && text_equal(fields->element[0]->str, LOG_VERSION))
        return message_unpack(kinds[kind].line, redis_bytes(fields->element[1]), err);
    err_set(err, ERR_UNSUPPORTED_VERSION, 0, "the %s log is in another format; run the version of bothy that wrote it",
            kinds[kind].name);
    return NULL;
}
