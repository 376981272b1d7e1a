#include "billing/commit.h"

#include "billing/audit/store.h"
#include "billing/keys.h"
#include "billing/trace/store.h"

#include "common/base/mem.h"
#include <inttypes.h>

/* Lua unpacks only so many. */
#define HSET_WORDS_MAX 2000

/* A script, because WATCH belongs to the connection, which all senders share. It passes every value through as a
 * string, since Lua's numbers are doubles. */
static const char script[] =
    "local found = redis.call('HMGET', KEYS[1], '" FIELD_SESSION "', ARGV[2])\n"
    "if found[1] ~= ARGV[1] or (found[2] or '0') ~= ARGV[3] then\n"
    "  return redis.error_reply('STALE the cursor has changed; the records will come again')\n"
    "end\n"
    "if tonumber(redis.call('HGET', KEYS[2], 'number') or 0) > tonumber(ARGV[4]) then\n"
    "  return redis.error_reply('STALE its pages have been sealed; the records will come again')\n"
    "end\n"
    "if redis.call('HLEN', KEYS[3]) ~= tonumber(ARGV[5]) then\n"
    "  return redis.error_reply('STALE a copy on the node has been replaced; the records will come again')\n"
    "end\n"
    "local at = 6\n"
    "while ARGV[at] do\n"
    "  local last = at + tonumber(ARGV[at])\n"
    "  if ARGV[at + 1] == 'audit_put' then audit_put(unpack(ARGV, at + 2, last))\n"
    "  elseif ARGV[at + 1] == 'trace_put' then trace_put(unpack(ARGV, at + 2, last))\n"
    "  else redis.call(unpack(ARGV, at + 1, last)) end\n"
    "  at = last + 1\n"
    "end\n"
    "return 1\n";

void commit_begin(struct commit *commit, const struct commit_guard *guard) {
    struct redis_command *words = &commit->words;
    redis_add(words, slice_str("EVAL"));
    redis_addf(words, "%s%s%s", audit_procedures, trace_procedures, script);
    redis_add(words, slice_str("3"));
    redis_add(words, slice_str(guard->key));
    redis_add(words, slice_str(KEY_SEAL));
    redis_add(words, slice_str(guard->fences_key ?: ""));
    redis_add(words, slice_str(guard->session));
    redis_addf(words, FIELD_CURSOR "%s", guard->journal_id);
    redis_addf(words, "%" PRIu64, guard->cursor);
    redis_addf(words, "%" PRIu64, guard->seal);
    redis_addf(words, "%zu", guard->fence_count);
}

struct redis_command *commit_add(struct commit *commit, const char *name, unsigned count) {
    char digits[10], *first = digits + sizeof digits;
    for (unsigned rest = count + 1; rest; rest /= 10) *--first = (char)('0' + rest % 10);
    redis_add(&commit->words, slice_of(first, (size_t)(digits + sizeof digits - first)));
    redis_add(&commit->words, slice_str(name));
    return &commit->words;
}

static void add_gathered(struct commit *commit, const char *key, struct redis_command *pairs) {
    if (!pairs->count) return;
    struct redis_command *words = commit_add(commit, "HSET", (unsigned)pairs->count + 1);
    redis_add(words, slice_str(key));
    redis_add_all(words, pairs);
}

void commit_set(struct commit *commit, const char *key, struct slice field, struct slice value) {
    struct redis_command *pairs = map_get(&commit->hashes, key);
    if (!pairs) map_put(&commit->hashes, key, pairs = mem_new(struct redis_command));
    redis_add(pairs, field);
    redis_add(pairs, value);
    if (pairs->count == HSET_WORDS_MAX) add_gathered(commit, key, pairs);
}

void commit_send(struct commit *commit, struct redis *redis, const struct commit_guard *guard, uint64_t new_cursor,
                 redis_reply_fn *reply, void *ctx) {
    MAP_FOREACH(entry, &commit->hashes) add_gathered(commit, entry->key, entry->value);
    struct redis_command *words = commit_add(commit, "HSET", 3);
    redis_add(words, slice_str(guard->key));
    redis_addf(words, FIELD_CURSOR "%s", guard->journal_id);
    redis_addf(words, "%" PRIu64, new_cursor);
    redis_send(redis, words, reply, ctx);
}

static void free_pairs(void *pairs) {
    buf_free(&((struct redis_command *)pairs)->words);
    free(pairs);
}

void commit_free(struct commit *commit) {
    buf_free(&commit->words.words);
    map_clear(&commit->hashes, free_pairs);
}
