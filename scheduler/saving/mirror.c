#include "scheduler/saving/mirror.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "scheduler/events.h"

#include "proto/wire/shared_keys.h"
#include <inttypes.h>

/* Formats 4 and 5 have no history and lack some tables, and are otherwise the same. */
#define FORMAT_MIN 4

static const char *const tables[KIND_COUNT] = {
    [KIND_TENANT] = "scheduler:tenants",       [KIND_PROJECT] = "scheduler:projects",
    [KIND_PRINCIPAL] = "scheduler:principals", [KIND_TOKEN] = "scheduler:tokens",
    [KIND_WORKSPACE] = "scheduler:workspaces", [KIND_VOLUME] = "scheduler:volumes",
    [KIND_NAME] = "scheduler:names",           [KIND_BOUND] = "scheduler:bounds",
    [KIND_SECRET] = "scheduler:secrets",       [KIND_NODE] = "scheduler:nodes",
    [KIND_IMAGE] = "scheduler:images",         [KIND_WEBHOOK] = "scheduler:webhooks",
    [KIND_CLUSTER] = "scheduler:cluster",      [KIND_BLOB] = "scheduler:blobs",
    [KIND_MANIFEST] = "scheduler:manifests",   [KIND_TAG] = "scheduler:tags",
    [KIND_BUILD] = "scheduler:builds",         [KIND_OUTCOME] = "scheduler:outcomes",
    [KIND_TRIGGER] = "scheduler:triggers",     [KIND_ENVIRONMENT] = "scheduler:environments",
    [KIND_RELEASE] = "scheduler:releases",     [KIND_TASK] = "scheduler:tasks",
    [KIND_COMMENT] = "scheduler:comments",
};

void mirror_load(struct redis *redis, redis_reply_fn *reply, void *ctx) {
    redis_call(redis, NULL, NULL, "MULTI");
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) redis_call(redis, NULL, NULL, "HGETALL", tables[kind]);
    redis_call(redis, NULL, NULL, "MGET", "scheduler:format", "scheduler:position", "scheduler:epoch");
    redis_call(redis, reply, ctx, "EXEC");
}

static uint64_t number_in(const redisReply *reply) {
    uint64_t number = 0;
    return reply->str && text_parse_u64(reply->str, &number) ? number : 0;
}

int mirror_read(const redisReply *reply, struct records *records, struct err *err) {
    redisReply **marks = reply->element[KIND_COUNT]->element;
    if (marks[0]->str && (number_in(marks[0]) < FORMAT_MIN || number_in(marks[0]) > HISTORY_FORMAT))
        return err_set(err, ERR_UNSUPPORTED_VERSION, 0,
                       "Redis holds the scheduler's format %s, not %d; run the version of bothy that wrote it",
                       marks[0]->str, HISTORY_FORMAT);
    records->position = number_in(marks[1]);
    records->epoch = (uint32_t)number_in(marks[2]);
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
        const redisReply *pairs = reply->element[kind];
        for (size_t i = 0; i + 1 < pairs->elements; i += 2) {
            Change change = BOTHY__INTERNAL__V1__CHANGE__INIT;
            change.kind = kind;
            change.key = pairs->element[i]->str;
            change.value = bytes_of_slice(redis_bytes(pairs->element[i + 1]));
            scoped(drop_message) void *message = state_unpack(kind, change.key, slice_of_bytes(change.value), err);
            if (message && text_is_utf8(slice_str(change.key))) {
                records_put(records, &change);
            } else if (records->position) {
                log_warn("field %s of %s in Redis is damaged, so the state comes from the store", change.key,
                         tables[kind]);
                records->position = 0;
                return 0;
            } else {
                return err_set(err, ERR_DATA_LOSS, 0, "field %s of %s in Redis is damaged; restore it or remove it",
                               change.key, tables[kind]);
            }
        }
    }
    return 0;
}

/* ---- Writing ---- */

/* Epochs and positions are far below 2^53. Each command is its count of words, then those. */
static const char script[] =
    "local epoch = tonumber(redis.call('GET', 'scheduler:epoch') or 0)\n"
    "local position = tonumber(redis.call('GET', 'scheduler:position') or 0)\n"
    "if epoch > tonumber(ARGV[1]) or (ARGV[3] ~= 'any' and (position < tonumber(ARGV[3]) or position > "
    "tonumber(ARGV[2]))) then\n"
    "  return redis.error_reply('" MIRROR_STALE " it is at step ' .. position .. ' of epoch ' .. epoch)\n"
    "end\n"
    "local at = 5\n"
    "while ARGV[at] do\n"
    "  local last = at + tonumber(ARGV[at])\n"
    "  redis.call(unpack(ARGV, at + 1, last))\n"
    "  at = last + 1\n"
    "end\n"
    "redis.call('MSET', 'scheduler:epoch', ARGV[1], 'scheduler:position', ARGV[2], 'scheduler:format', ARGV[4])\n"
    "return 1\n";

static void add_words(struct redis_command *batch, const struct slice *words, size_t count) {
    redis_addf(batch, "%zu", count);
    for (size_t i = 0; i < count; i++) redis_add(batch, words[i]);
}

#define WORD slice_str
#define add(batch, ...) add_words(batch, (struct slice[]){ __VA_ARGS__ }, COUNT_OF(((struct slice[]){ __VA_ARGS__ })))

static void add_node_keys(struct redis_command *batch, const char *name, const StoredNode *node) {
    if (!node || !node->public_key[0]) return add(batch, WORD("HDEL"), WORD(KEY_CLUSTER_NODES), WORD(name));
    scoped(drop_mem) char *keys = mem_printf("%s %s", node->public_key, node->next_key);
    add(batch, WORD("HSET"), WORD(KEY_CLUSTER_NODES), WORD(name), WORD(keys));
}

static void add_fences(struct redis_command *batch, const char *id, const Custody *custody) {
    for (size_t i = 0; custody && i < custody->n_formers; i++) {
        const Former *former = custody->formers[i];
        if (!former->end_time_us) continue;
        scoped(drop_mem) char *key = mem_printf(KEY_CLUSTER_FENCES, former->node),
                              *field = mem_printf("%s/%" PRIu64, id, former->generation),
                              *second = mem_printf("%" PRId64, former->end_time_us / US_PER_S),
                              *lifetime = mem_printf("%d", FENCES_LIFETIME_S);
        add(batch, WORD("HSET"), WORD(key), WORD(field), WORD(second));
        add(batch, WORD("EXPIRE"), WORD(key), WORD(lifetime));
    }
}

/* `stored` is NULL for one that has been removed. */
static void add_task_keys(struct redis_command *batch, const char *key, const StoredTask *stored) {
    if (stored) {
        scoped(drop_mem) char *place = mem_printf("%s %s", stored->task->project, stored->task->workspace_id);
        return add(batch, WORD("HSET"), WORD(KEY_CLUSTER_TASKS), WORD(key), WORD(place));
    }
    const char *id = strchrnul(key, '/');
    scoped(drop_mem) char *tenant = mem_copy(key, (size_t)(id - key));
    id += *id == '/';
    scoped(drop_mem) char *totals = mem_printf(KEY_TASK_TOTALS, tenant, id), *traces = mem_printf(KEY_TRACES, tenant),
                          *first = mem_printf("[%s:", id), *end = mem_printf("(%s;", id);
    add(batch, WORD("HDEL"), WORD(KEY_CLUSTER_TASKS), WORD(key));
    add(batch, WORD("DEL"), WORD(totals));
    add(batch, WORD("ZREMRANGEBYLEX"), WORD(traces), WORD(first), WORD(end));
}

static void add_change(struct redis_command *batch, const Change *change) {
    struct slice table = WORD(tables[change->kind]), value = slice_of_bytes(change->value);
    change->removed ? add(batch, WORD("HDEL"), table, WORD(change->key))
                    : add(batch, WORD("HSET"), table, WORD(change->key), value);
    if (change->kind != KIND_NODE && change->kind != KIND_WORKSPACE && change->kind != KIND_VOLUME &&
        change->kind != KIND_CLUSTER && change->kind != KIND_TASK)
        return;
    scoped(drop_message) void *message =
        change->removed ? NULL : state_unpack(change->kind, change->key, value, &(struct err){ 0 });
    if (change->kind == KIND_NODE) return add_node_keys(batch, change->key, message);
    if (change->kind == KIND_TASK) return add_task_keys(batch, change->key, message);
    if (message && change->kind == KIND_CLUSTER)
        add(batch, WORD("SET"), WORD(KEY_CLUSTER_SEAL), slice_of_bytes(((const StoredCluster *)message)->seal_key));
    else if (message)
        add_fences(batch, change->key, message_get_message(message, "custody"));
}

static void add_to_events(struct redis_command *batch, const char *tenant, struct slice member) {
    scoped(drop_mem) char *last_dropped = mem_printf("-%lld", events_kept(tenant) + 1);
    struct key set = events_key(tenant);
    add(batch, WORD("ZADD"), WORD(set.text), WORD("0"), member);
    add(batch, WORD("ZREMRANGEBYRANK"), WORD(set.text), WORD("0"), WORD(last_dropped));
}

static void add_event(struct redis_command *batch, const struct state *state, const Event *event) {
    scoped(buf_free) struct buf member = { 0 };
    buf_append(&member, slice_str(event->id));
    message_pack(event, &member);
    add_to_events(batch, "", buf_slice(&member));
    if (!event->tenant[0]) return;
    struct key set = events_key(event->tenant);
    if (state_find_tenant(state, event->tenant, &(struct err){ 0 }))
        add_to_events(batch, event->tenant, buf_slice(&member));
    else
        add(batch, WORD("DEL"), WORD(set.text));
}

void mirror_write(struct redis *redis, const struct state *state, const Transaction *step, uint64_t from_position,
                  redis_reply_fn *reply, void *ctx) {
    bool replaces = !from_position;
    struct redis_command batch = { 0 };
    redis_addf(&batch, "EVAL");
    redis_add(&batch, WORD(script));
    redis_addf(&batch, "0");
    redis_addf(&batch, "%" PRIu32, step->epoch);
    redis_addf(&batch, "%" PRIu64, step->position);
    replaces ? redis_addf(&batch, "any") : redis_addf(&batch, "%" PRIu64, from_position);
    redis_addf(&batch, "%d", HISTORY_FORMAT);
    for (enum kind kind = 0; kind < KIND_COUNT && replaces; kind++) add(&batch, WORD("DEL"), WORD(tables[kind]));
    if (replaces) add(&batch, WORD("DEL"), WORD(KEY_CLUSTER_NODES), WORD(KEY_CLUSTER_TASKS));
    if (step->claimant[0]) add(&batch, WORD("SET"), WORD(KEY_CLUSTER_CHECKED), WORD(redis_run_id(redis)));
    for (size_t i = 0; i < step->n_changes; i++) add_change(&batch, step->changes[i]);
    for (size_t i = 0; i < step->n_events; i++) add_event(&batch, state, step->events[i]);
    redis_send(redis, &batch, reply, ctx);
}
