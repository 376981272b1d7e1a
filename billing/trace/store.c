#include "billing/trace/store.h"

#include "billing/audit/store.h"
#include "common/base/mem.h"
#include "common/crypto.h"
#include "proto/wire/shared_keys.h"

#include <inttypes.h>
#include <sys/param.h>

#define TEXT(number) #number
#define TEXT_OF(macro) TEXT(macro)
#define ITEMS_MAX_TEXT TEXT_OF(TRACE_ITEMS_MAX)
/* For the keys of a task that was deleted before its last record came. */
#define TOTALS_LIFETIME_S "34560000"
#define FAILURES_LIFETIME_S "604800"
/* Far below what would overflow a sum in Redis, which would fail the commit half way. */
#define INCREMENT_MAX (UINT64_C(1) << 40)
#define TRACE_KIND(name) BOTHY__V1__TRACE_KIND__TRACE_KIND_##name

typedef Bothy__V1__TraceItem TraceItem;

/* `outcome` is "" for success. A set whose bound has been lowered shrinks by a few members at a time. */
const char trace_procedures[] =
    "local function trace_put(traces, totals, failures, task, position, item, fingerprint, outcome, bound)\n"
    "  local retry, mark = 0, '='\n"
    "  if fingerprint ~= '' then\n"
    "    local count, last = string.match(redis.call('HGET', failures, fingerprint) or '', '^(%d+) (.*)$')\n"
    "    if count then\n"
    "      retry, mark = tonumber(count), last == outcome and '=' or '+'\n"
    "      redis.call('HINCRBY', totals, 'retries', 1)\n"
    "      if last == outcome then redis.call('HINCRBY', totals, 'fruitless_retries', 1) end\n"
    "    end\n"
    "    if outcome == '' then redis.call('HDEL', failures, fingerprint)\n"
    "    elseif count or redis.call('HLEN', failures) < " ITEMS_MAX_TEXT " then\n"
    "      redis.call('HSET', failures, fingerprint, (retry + 1) .. ' ' .. outcome)\n"
    "      redis.call('EXPIRE', failures, " FAILURES_LIFETIME_S ")\n"
    "    end\n"
    "  end\n"
    "  local name = task .. ':' .. position\n"
    "  if redis.call('ZREMRANGEBYLEX', traces, '[' .. name .. ':', '(' .. name .. ';') == 0 and\n"
    "     redis.call('ZLEXCOUNT', traces, '[' .. task .. ':', '(' .. task .. ';') >= " ITEMS_MAX_TEXT " then\n"
    "    if outcome ~= 'STARTED' then redis.call('HINCRBY', totals, 'unlisted_items', 1) end\n"
    "    return\n"
    "  end\n"
    "  redis.call('ZADD', traces, 0, name .. ':" TRACE_VERSION " ' .. retry .. mark .. item)\n"
    "  local excess = redis.call('ZCARD', traces) - tonumber(bound)\n"
    "  if excess > 0 then redis.call('ZREMRANGEBYRANK', traces, -math.min(excess, 4), -1) end\n"
    "end\n";

/* One task's keys in one commit. */
struct book {
    struct commit *commit;
    const char *tenant, *task;
    uint64_t entries_max;
};

static int check_book(const struct book *book, struct err *err) {
    return name_check("a tenant's name", book->tenant, err) < 0 ? -1 : name_check("a task's id", book->task, err);
}

static struct redis_command *add_for_totals(const struct book *book, const char *command, unsigned count) {
    struct redis_command *words = commit_add(book->commit, command, count + 1);
    redis_addf(words, KEY_TASK_TOTALS, book->tenant, book->task);
    return words;
}

static void add_to(const struct book *book, const char *prefix, const char *name, uint64_t more) {
    if (!more) return;
    struct redis_command *words = add_for_totals(book, "HINCRBY", 2);
    redis_addf(words, "%s%s", prefix, name);
    redis_addf(words, "%" PRIu64, MIN(more, INCREMENT_MAX));
}

static void keep_totals(const struct book *book) { redis_addf(add_for_totals(book, "EXPIRE", 1), TOTALS_LIFETIME_S); }

static void put(const struct book *book, const TraceItem *item, const char *fingerprint, const char *outcome) {
    scoped(buf_free) struct buf packed = { 0 };
    int64_t time_us = 0;
    (void)timestamp_to_us(item->time, "time", &time_us, &(struct err){ 0 });
    message_pack(item, &packed);
    struct redis_command *words = commit_add(book->commit, "trace_put", 9);
    redis_addf(words, KEY_TRACES, book->tenant);
    redis_addf(words, KEY_TASK_TOTALS, book->tenant, book->task);
    redis_addf(words, "billing:failures:%s:%s", book->tenant, book->task);
    redis_add(words, slice_str(book->task));
    redis_addf(words, "%s-%s", audit_time_mark(time_us).text, item->id);
    redis_add(words, buf_slice(&packed));
    redis_add(words, slice_str(fingerprint));
    redis_add(words, slice_str(outcome));
    redis_addf(words, "%" PRIu64, book->entries_max);
}

int trace_put_call(const Bothy__Internal__V1__Trace *trace, uint64_t entries_max, struct commit *commit,
                   struct err *err) {
    const struct book book = { commit, trace->tenant, trace->task, entries_max };
    const TraceItem *item = trace->item;
    if (!item) return err_set(err, ERR_MALFORMED, 0, "it is a trace with no item");
    if (check_book(&book, err) < 0 || name_check("an item's id", item->id, err) < 0) return -1;
    bool is_ok = text_equal(item->result, "OK");
    scoped(drop_mem) char *outcome =
        is_ok && item->exit_code ? mem_printf("exit %d", item->exit_code) : mem_strdup(is_ok ? "" : item->result);
    put(&book, item, trace->is_tool_call ? trace->fingerprint : "", outcome);
    if (trace->is_tool_call) {
        add_to(&book, "", "tool_calls", 1);
        add_to(&book, "", "failed_calls", outcome[0] != 0);
        add_to(&book, "", "request_bytes", item->request_bytes);
        add_to(&book, "", "response_bytes", item->response_bytes);
    }
    keep_totals(&book);
    return 0;
}

/* A node's word is taken only for what a node can know. */
static void put_from_node(const struct book *book, TraceItem item) {
    char id[ID_CHARS + 1];
    crypto_random_word(item.id = id, ID_CHARS);
    put(book, &item, "", "");
}

static void put_connection(const struct book *book, const Bothy__V1__EgressDecision *decision) {
    uint64_t duration_ms = 0;
    int64_t end_us = 0;
    struct err ignored;
    (void)duration_to_ms(decision->duration, "duration", &duration_ms, &ignored);
    (void)timestamp_to_us(decision->time, "time", &end_us, &ignored);
    Google__Protobuf__Timestamp start =
        timestamp_from_us(end_us - (int64_t)MIN(duration_ms, (uint64_t)end_us / 1000) * 1000);
    TraceItem item = BOTHY__V1__TRACE_ITEM__INIT;
    item.kind = TRACE_KIND(CONNECTION);
    item.time = &start;
    item.duration = decision->duration;
    item.result = decision->reason;
    item.detail = decision->message;
    item.host = decision->host;
    item.port = decision->port;
    item.count = decision->count;
    item.request_bytes = decision->sent_bytes;
    item.response_bytes = decision->received_bytes;
    put_from_node(book, item);
    add_to(book, "", text_equal(decision->reason, "ALLOWED") ? "connections" : "denied_connections", decision->count);
}

static void put_model_reply(const struct book *book, const TraceItem *told) {
    TraceItem item = BOTHY__V1__TRACE_ITEM__INIT;
    item.kind = TRACE_KIND(MODEL);
    item.time = told->time;
    item.duration = told->duration;
    item.result = told->tokens ? "OK" : "NO_USAGE";
    item.host = told->host;
    item.model = told->model;
    item.count = MAX(told->count, 1);
    item.request_bytes = told->request_bytes;
    item.response_bytes = told->response_bytes;
    item.tokens = told->tokens;
    put_from_node(book, item);
    if (!item.tokens) return add_to(book, "", "unmeasured_replies", item.count);
    add_to(book, TOTAL_TOKENS, "input", item.tokens->input);
    add_to(book, TOTAL_TOKENS, "output", item.tokens->output);
    add_to(book, TOTAL_TOKENS, "cached", item.tokens->cached);
}

int trace_put_egress(const Bothy__Internal__V1__Decisions *decisions, uint64_t entries_max, struct commit *commit,
                     struct err *err) {
    const struct book book = { commit, decisions->tenant, decisions->task, entries_max };
    if (check_book(&book, err) < 0) return -1;
    for (size_t i = 0; i < decisions->n_decisions; i++) put_connection(&book, decisions->decisions[i]);
    for (size_t i = 0; i < decisions->n_model_replies; i++) put_model_reply(&book, decisions->model_replies[i]);
    keep_totals(&book);
    return 0;
}

void trace_put_usage(const Life *life, const struct sample *sample, const struct plan *plan, struct commit *commit) {
    const struct book book = { commit, life->placement->tenant, life->placement->task };
    if (check_book(&book, &(struct err){ 0 }) < 0) return;
    struct usage usage = { 0 };
    struct quantities quantities = { 0 };
    usage_add(&usage, sample);
    quantities_add(&quantities, life, &usage);
    for (const struct price *price = plan->prices; price < plan->prices + plan->price_count; price++) {
        money cost = money_times(price_count(price, &quantities), price->price);
        add_to(&book, TOTAL_COST, meters[price->meter].name,
               (uint64_t)MIN((cost + NANO_ONE / 2) / NANO_ONE, INCREMENT_MAX));
    }
    struct redis_command *words = add_for_totals(&book, "HSET", 2);
    redis_addf(words, TOTAL_CURRENCY);
    redis_add(words, slice_str(plan->currency));
    keep_totals(&book);
}

/* Takes what comes before the first of those bytes, and that byte. */
static struct slice take_until(struct slice *rest, const char *ends, char *ret_end) {
    size_t len = 0;
    while (len < rest->len && (!rest->ptr[len] || !strchr(ends, rest->ptr[len]))) len++;
    struct slice part, end = slice_str("");
    (void)slice_take(rest, len, &part);
    *ret_end = slice_take(rest, 1, &end) ? (char)end.ptr[0] : '\0';
    return part;
}

struct slice trace_position(struct slice member) {
    char end;
    take_until(&member, ":", &end);
    return take_until(&member, ":", &end);
}

TraceItem *trace_unpack(struct slice member, struct err *err) {
    char end;
    take_until(&member, ":", &end);
    take_until(&member, ":", &end);
    if (!slice_equal(take_until(&member, " ", &end), slice_str(TRACE_VERSION))) {
        err_set(err, ERR_UNSUPPORTED_VERSION, 0,
                "a trace is in another format; run the version of bothy that wrote it");
        return NULL;
    }
    struct slice digits = take_until(&member, "+=", &end);
    TraceItem *item = message_unpack(&bothy__v1__trace_item__descriptor, member, err);
    for (size_t i = 0; item && i < digits.len; i++) item->retry = item->retry * 10 + (digits.ptr[i] - '0');
    if (item) item->changed_outcome = end == '+';
    return item;
}
