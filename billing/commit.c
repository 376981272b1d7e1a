#include "billing/commit.h"

#include "billing/audit/store.h"
#include "billing/keys.h"

#include <inttypes.h>

/* A script, because WATCH belongs to the connection, which all senders share. It passes every value through as a
 * string, since Lua's numbers are doubles. */
static const char script[] = "local found = redis.call('HMGET', KEYS[1], '" FIELD_SESSION "', ARGV[2])\n"
                             "if found[1] ~= ARGV[1] or (found[2] or '0') ~= ARGV[3] then\n"
                             "  return redis.error_reply('STALE the cursor has changed; the records will come again')\n"
                             "end\n"
                             "local at = 4\n"
                             "while ARGV[at] do\n"
                             "  local last = at + tonumber(ARGV[at])\n"
                             "  if ARGV[at + 1] == 'audit_put' then audit_put(unpack(ARGV, at + 2, last))\n"
                             "  else redis.call(unpack(ARGV, at + 1, last)) end\n"
                             "  at = last + 1\n"
                             "end\n"
                             "return 1\n";

void commit_begin(struct commit *commit, const struct commit_guard *guard) {
    struct redis_command *words = &commit->words;
    redis_add(words, slice_str("EVAL"));
    redis_addf(words, "%s%s", audit_procedures, script);
    redis_add(words, slice_str("1"));
    redis_add(words, slice_str(guard->key));
    redis_add(words, slice_str(guard->session));
    redis_addf(words, FIELD_CURSOR "%s", guard->journal_id);
    redis_addf(words, "%" PRIu64, guard->cursor);
}

struct redis_command *commit_add(struct commit *commit, const char *name, unsigned count) {
    redis_addf(&commit->words, "%u", count + 1);
    redis_add(&commit->words, slice_str(name));
    return &commit->words;
}

void commit_send(struct commit *commit, struct redis *redis, const struct commit_guard *guard, uint64_t new_cursor,
                 redis_reply_fn *reply, void *ctx) {
    struct redis_command *words = commit_add(commit, "HSET", 3);
    redis_add(words, slice_str(guard->key));
    redis_addf(words, FIELD_CURSOR "%s", guard->journal_id);
    redis_addf(words, "%" PRIu64, new_cursor);
    redis_send(redis, words, reply, ctx);
}

void commit_free(struct commit *commit) { buf_free(&commit->words.words); }
