/* EgressService/Suggest: reads the egress log from its newest line back, a bounded part at a time. */
#include "billing/logs/scan.h"
#include "proto/egress/rule.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct suggester {
    struct lister *lister;
    struct span span;
    struct map rules;
    bool truncated;
};

static void take_line(struct suggester *suggester, const Bothy__V1__EgressDecision *line) {
    bool by_rule = text_equal(line->reason, "ALLOWED") && !text_after(line->rule, BY_SECRET) &&
                   !text_equal(line->rule, BY_IDENTITY);
    if (!line->host[0] || !(by_rule || text_equal(line->reason, "NOT_ALLOWED")) ||
        !scan_wants(suggester->lister, suggester->span, line))
        return;
    struct rule_text rule = rule_suggest(line->host, (uint16_t)line->port);
    if (suggester->rules.count < RULES_MAX) map_put(&suggester->rules, rule.text, suggester);
    suggester->truncated |= !map_get(&suggester->rules, rule.text);
}

/* A name that was refused when it was looked up has no port. If it was reached later, that says which it needs. */
static bool has_narrower(const struct map *rules, const char *rule) {
    scoped(drop_mem) char *prefix = mem_printf("%s:", rule);
    return !strchr(rule, ':') && map_next(rules, prefix, NULL);
}

static void finish(struct suggester *suggester, const struct err *err) {
    char *rules[RULES_MAX];
    Bothy__V1__EgressServiceSuggestResponse response = BOTHY__V1__EGRESS_SERVICE_SUGGEST_RESPONSE__INIT;
    response.allow = rules;
    response.truncated = suggester->truncated;
    MAP_FOREACH(entry, &suggester->rules)
        if (!has_narrower(&suggester->rules, entry->key)) rules[response.n_allow++] = entry->key;
    lister_end(suggester->lister, &response, err);
    map_clear(&suggester->rules, NULL);
    free(suggester);
}

static void on_found(void *ctx, const redisReply *found, const struct err *failure) {
    struct suggester *suggester = ctx;
    if (failure) return finish(suggester, failure);
    size_t count = MIN(found->elements, suggester->lister->read_count);
    for (size_t i = 0; i < count; i++) {
        struct err err;
        scoped(drop_message) void *line = log_unpack(LOG_EGRESS, found->element[i]->element[1], &err);
        if (!line) return finish(suggester, &err);
        take_line(suggester, line);
    }
    if (count == found->elements || suggester->truncated || call_peer_closed(suggester->lister->call))
        return finish(suggester, NULL);
    scan_start(suggester->lister, suggester->span, found->element[count - 1]->element[0]->str, true, on_found,
               suggester);
}

void suggest_start(void *billing, struct call *call, const void *request) {
    struct span span;
    struct err err;
    if (scan_span(billing, call, request, &span, &err) < 0) return call_close(call, &err);
    struct lister *lister = lister_new(billing, call, request, 0, true, true);
    if (!lister) return;
    struct suggester *suggester = mem_new(struct suggester);
    *suggester = (struct suggester){ .lister = lister, .span = span };
    scan_start(lister, span, "", true, on_found, suggester);
}
