/* All that the gateway reads from a workspace. Input: a line that says how to take the rest, which is a `rule`, a `dns`
 * query, a model's `reply` or `stream`, or else what a client sends on a connection. */
#include "nodelet/gateway/judge/dns.h"
#include "nodelet/gateway/judge/inspect.h"
#include "nodelet/gateway/judge/model.h"
#include "tests/fuzz/support/fuzz.h"

static bool accepts(void *ctx, const char *name) {
    require(is_printable(name));
    return text_equal(name, "a.test");
}

static bool passes(struct slice input, bool whole) {
    scoped(inspector_free) struct inspector inspector = { accepts };
    while (input.len > 0)
        if (!inspect(&inspector, take_piece(&input, whole))) return false;
    return true;
}

/* What is suggested for a name must allow it. */
static void try_dns(struct slice input) {
    struct dns_query query;
    uint8_t answer[DNS_PACKET_BYTES_MAX];
    if (!dns_parse(input, &query)) return;
    struct address address = stand_in_usual(query.name);
    require(dns_answer(&query, &address, answer) <= sizeof answer);
    if (!query.name[0]) return;
    require(!query.name[strspn(query.name, "abcdefghijklmnopqrstuvwxyz0123456789-_.")] && query.name[0] != '-');
    struct rule_text text = rule_suggest(query.name, 443);
    struct rule rule;
    struct err err;
    require(rule_parse(text.text, RULE_ANY, &rule, &err) == 0 &&
            rule_allows(&rule, (struct target){ query.name, NULL, 443 }));
}

static void try_rule(struct slice input) {
    scoped(drop_mem) char *text = take_line(&input);
    struct address address = address_from_v4(1);
    struct rule rule;
    struct err err;
    if (!succeeded(rule_parse(text, RULE_ANY, &rule, &err), &err)) return;
    struct target target = { "a.test", &address, 443 };
    require(is_printable(text) && (!rule_allows(&rule, target) || rule_denies(&rule, target)));
}

static char *read_reply(const char *type, struct slice input, bool whole) {
    scoped(model_reader_free) struct model_reader reader = { 0 };
    require(model_reader_begin(&reader, type));
    while (input.len > 0) model_reader_feed(&reader, take_piece(&input, whole));
    require(reader.usage.len <= MODEL_USAGE_BYTES_MAX);
    return mem_printf("%s %zu %zu %zu", reader.model, (size_t)reader.input, (size_t)reader.output,
                      (size_t)reader.cached);
}

static void try_reply(const char *type, struct slice input) {
    scoped(drop_mem) char *whole = read_reply(type, input, true), *split = read_reply(type, input, false);
    require(text_equal(whole, split));
}

void fuzz(struct slice input) {
    scoped(drop_mem) char *kind = take_line(&input);
    if (text_equal(kind, "dns"))
        try_dns(input);
    else if (text_equal(kind, "rule"))
        try_rule(input);
    else if (text_equal(kind, "reply") || text_equal(kind, "stream"))
        try_reply(kind[0] == 'r' ? "application/json" : "text/event-stream", input);
    else
        require(passes(input, true) == passes(input, false));
}
