#include "billing/audit/store.h"

#include "common/base/mem.h"
#include "common/crypto.h"
#include "proto/wire/message.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#define TIME_DIGITS 15 /* In hex, enough for the year 9999. */
#define TENANT_CHARS_MAX 63

/* The end of a call may move its entry to another shelf or tenant. A shelf whose bound has been lowered shrinks by a
 * few entries at a time, so that no commit is long. */
const char audit_procedures[] =
    "local function indexes(reference)\n"
    "  local shelf, tenant = string.match(reference, '^[^:]*:([^:]*:(.*))$')\n"
    "  return '" KEY_AUDIT_SHELF "' .. shelf, '" KEY_AUDIT_TENANT "' .. tenant, '" KEY_AUDIT_ALL "'\n"
    "end\n"
    "local function forget(references)\n"
    "  for _, reference in ipairs(references) do\n"
    "    for _, key in ipairs({indexes(reference)}) do redis.call('ZREM', key, reference) end\n"
    "    redis.call('HDEL', '" KEY_AUDIT_ITEMS "', reference)\n"
    "  end\n"
    "  return #references\n"
    "end\n"
    "local function audit_put(reference, item, bound)\n"
    "  if redis.call('HSET', '" KEY_AUDIT_ITEMS "', reference, item) == 0 then return end\n"
    "  local name = string.match(reference, '^[^:]*')\n"
    "  forget(redis.call('ZRANGEBYLEX', '" KEY_AUDIT_ALL "', '[' .. name .. ':', '(' .. name .. ';'))\n"
    "  for _, key in ipairs({indexes(reference)}) do redis.call('ZADD', key, 0, reference) end\n"
    "  local shelf = indexes(reference)\n"
    "  local excess = redis.call('ZCARD', shelf) - tonumber(bound)\n"
    "  if excess > 0 then forget(redis.call('ZRANGE', shelf, 0, math.min(excess, 4) - 1)) end\n"
    "end\n"
    "local function audit_expire(mark, count)\n"
    "  return forget(redis.call('ZRANGEBYLEX', '" KEY_AUDIT_ALL "', '-', '(' .. mark, 'LIMIT', 0, count))\n"
    "end\n";

struct short_text audit_time_mark(int64_t wall_us) {
    struct short_text mark;
    (void)snprintf(mark.text, sizeof mark.text, "%0*" PRIx64, TIME_DIGITS, (uint64_t)MAX(wall_us, 0));
    return mark;
}

static bool starts_with_id(const char *text, char end) {
    return strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789") == ID_CHARS && text[ID_CHARS] == end;
}

bool audit_is_reference(const char *text) {
    return strspn(text, "0123456789abcdef") == TIME_DIGITS && text[TIME_DIGITS] == '-' &&
           starts_with_id(text + TIME_DIGITS + 1, ':');
}

int audit_put(const Bothy__Internal__V1__Audit *audit, const char *edge, uint64_t shelf_entries_max,
              struct commit *commit, struct err *err) {
    if (!audit->item || !audit->item->time || !starts_with_id(audit->item->id, '\0') ||
        strlen(audit->item->tenant) > TENANT_CHARS_MAX)
        return err_set(err, ERR_MALFORMED, 0, "it is an audit entry with no valid time, id or tenant");
    Bothy__V1__AuditItem item = *audit->item;
    int64_t time_us = 0;
    if (timestamp_to_us(item.time, "time", &time_us, err) < 0) return -1;
    item.edge = (char *)edge;
    scoped(buf_free) struct buf stored = { 0 };
    buf_append(&stored, slice_of(&(uint8_t){ AUDIT_VERSION }, 1));
    message_pack(&item, &stored);
    if (audit->audit_class == BOTHY__INTERNAL__V1__AUDIT_CLASS__AUDIT_CLASS_REFUSAL)
        shelf_entries_max = MAX(shelf_entries_max / AUDIT_REFUSALS_DIVISOR, 1);
    const char *caller = item.by_operator ? "o" : item.token_id[0] ? "t" : "s";
    struct redis_command *words = commit_add(commit, "audit_put", 3);
    redis_addf(words, "%s-%s:%s%d:%s", audit_time_mark(time_us).text, item.id, caller, (int)audit->audit_class,
               item.tenant);
    redis_add(words, buf_slice(&stored));
    redis_addf(words, "%" PRIu64, shelf_entries_max);
    return 0;
}

Bothy__V1__AuditItem *audit_unpack(struct slice stored, struct err *err) {
    struct slice version;
    Bothy__V1__AuditItem *item = NULL;
    if (slice_take(&stored, 1, &version)) {
        if (version.ptr[0] != AUDIT_VERSION) {
            err_set(err, ERR_UNSUPPORTED_VERSION, 0,
                    "an audit entry is in format %d, and billing reads only %d; run the version of bothy that wrote it",
                    version.ptr[0], AUDIT_VERSION);
            return NULL;
        }
        item = message_unpack(&bothy__v1__audit_item__descriptor, stored, err);
    }
    if (!item) err_set(err, ERR_DATA_LOSS, 0, "an audit entry is damaged; restore Redis's files from a backup");
    return item;
}
