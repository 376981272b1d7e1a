/* How the access log and the egress log lie in Redis: a stream for each tenant, whose entries have the field "1", the
 * version, and as its value a Visit or an EgressDecision. The oldest go when there are too many or they are too old. */
#pragma once

#include "billing/commit.h"
#include "bothy/internal/v1/record.pb-c.h"

#define LOG_VERSION "1"

enum log_kind { LOG_ACCESS, LOG_EGRESS, LOG_KINDS };

struct log_bounds {
    uint64_t entries, retention_ms;
};

char *log_key(enum log_kind kind, const char *tenant); /* The caller frees it. */

/* `lines` is an array of pointers to messages. A batch that it refuses has changed nothing. */
int log_put(enum log_kind kind, const char *tenant, const void *lines, size_t count, struct log_bounds bounds,
            int64_t now_us, struct commit *commit, struct err *err);
/* From an entry's fields. The result is for message_free. */
void *log_unpack(enum log_kind kind, const redisReply *fields, struct err *err);
