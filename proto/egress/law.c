#include "proto/egress/law.h"

#include "bothy/v1/egress.pb-c.h"
#include "bothy/v1/secret.pb-c.h"
#include "bothy/v1/types.pb-c.h"
#include "common/base/mem.h"
#include "proto/wire/message.h"

#include <stdlib.h>
#include <sys/param.h>

struct level {
    struct rules allow, deny;
    const char *denies, *lacks;
};

struct law {
    Terms *terms;
    const char *flaw; /* Why it allows nothing. */
    struct level policy, bounds[BOUNDS_MAX];
    struct rules open, identity_hosts;
    struct rules secret_hosts; /* The text of each is "secret:NAME", and ours. */
    uint64_t bytes_per_second;
    uint32_t connections;
};

const char *outcome_name(enum outcome outcome) {
    static const char *const names[] = {
#define X(name) #name,
        OUTCOMES(X)
#undef X
    };
    return names[outcome];
}

void rules_add(struct rules *rules, struct rule rule) {
    rules->items = mem_resize(rules->items, rules->count + 1, sizeof *rules->items);
    rules->items[rules->count++] = rule;
}

int rules_parse(char *const *texts, size_t count, enum rule_kind kinds, struct rules *ret_rules, struct err *err) {
    scoped(drop_mem) struct rule *items = count ? mem_alloc(count, sizeof *items) : NULL;
    for (size_t i = 0; i < count; i++)
        if (rule_parse(texts[i], kinds, &items[i], err) < 0) return -1;
    *ret_rules = (struct rules){ take_ptr(&items), count };
    return 0;
}

void rules_free(struct rules *rules) {
    free(rules->items);
    *rules = (struct rules){ 0 };
}

static uint64_t tighter(uint64_t a, uint64_t b) { return a && b ? MIN(a, b) : a ?: b; }

static int read_bound(struct law *law, struct level *level, const Bothy__V1__EgressBound *bound, struct err *err) {
#define LEVEL(name, whose) \
    [BOTHY__V1__EGRESS_LEVEL__EGRESS_LEVEL_## \
        name] = { .denies = whose " bound denies it", .lacks = whose " bound does not allow it" }
    static const struct level sentences[] = { LEVEL(UNSPECIFIED, "a"), LEVEL(OPERATOR, "the operator's"),
                                              LEVEL(TENANT, "the tenant's"), LEVEL(PROJECT, "the project's") };
#undef LEVEL
    *level = sentences[(size_t)bound->level < COUNT_OF(sentences) ? bound->level : 0];
    law->bytes_per_second = tighter(law->bytes_per_second, bound->bytes_per_second);
    law->connections = (uint32_t)tighter(law->connections, bound->connections);
    bool opens = bound->level == BOTHY__V1__EGRESS_LEVEL__EGRESS_LEVEL_OPERATOR && !law->open.items;
    if (opens && rules_parse(bound->open, bound->n_open, RULE_RANGE, &law->open, err) < 0) return -1;
    if (rules_parse(bound->allow, bound->n_allow, RULE_ANY, &level->allow, err) < 0) return -1;
    return rules_parse(bound->deny, bound->n_deny, RULE_ANY, &level->deny, err);
}

static int read_secret(struct law *law, const Bothy__V1__Secret *secret, struct err *err) {
    for (size_t i = 0; i < secret->n_rules; i++) {
        struct rule rule;
        if (rule_parse_https(secret->rules[i]->host, &rule, err) < 0) return -1;
        rule.text = mem_printf(BY_SECRET "%s", secret->name);
        rules_add(&law->secret_hosts, rule);
    }
    return 0;
}

static int read_terms(struct law *law, const Terms *terms, struct err *err) {
    static const Bothy__V1__EgressPolicy nothing = BOTHY__V1__EGRESS_POLICY__INIT;
    const Bothy__V1__EgressPolicy *policy = terms->policy ?: &nothing;
    law->bytes_per_second = policy->bytes_per_second;
    law->connections = policy->connections ?: CONNECTIONS_DEFAULT;
    if (rules_parse(policy->allow, policy->n_allow, RULE_ANY, &law->policy.allow, err) < 0 ||
        rules_parse(policy->deny, policy->n_deny, RULE_ANY, &law->policy.deny, err) < 0)
        return -1;
    for (size_t i = 0; i < policy->n_identity_hosts; i++) {
        struct rule rule;
        if (rule_parse_https(policy->identity_hosts[i], &rule, err) < 0) return -1;
        rule.text = BY_IDENTITY;
        rules_add(&law->identity_hosts, rule);
    }
    for (size_t i = 0; i < terms->n_secrets; i++)
        if (!terms->secrets[i]->secret || read_secret(law, terms->secrets[i]->secret, err) < 0) return -1;
    for (size_t i = 0; i < terms->n_bounds; i++)
        if (i == BOUNDS_MAX || read_bound(law, &law->bounds[i], terms->bounds[i], err) < 0) return -1;
    return 0;
}

struct law *law_new(const Terms *terms) {
    struct law *law = mem_new(struct law);
    law->policy.denies = "the policy denies it";
    law->connections = CONNECTIONS_DEFAULT;
    law->terms = terms ? message_clone(terms) : NULL;
    struct err err;
    if (!terms)
        law->flaw = "its node has not had the bounds on it from the scheduler; try again";
    else if (read_terms(law, law->terms, &err) < 0)
        law->flaw = "its node's gateway cannot read the policy; ask the operator to upgrade it";
    return law;
}

static void level_free(struct level *level) {
    rules_free(&level->allow);
    rules_free(&level->deny);
}

void law_free(struct law *law) {
    if (!law) return;
    level_free(&law->policy);
    for (size_t i = 0; i < BOUNDS_MAX; i++) level_free(&law->bounds[i]);
    for (size_t i = 0; i < law->secret_hosts.count; i++) free((char *)law->secret_hosts.items[i].text);
    rules_free(&law->secret_hosts);
    rules_free(&law->identity_hosts);
    rules_free(&law->open);
    message_free(law->terms);
    free(law);
}

const Terms *law_terms(const struct law *law) { return law->terms; }
uint64_t law_bytes_per_second(const struct law *law) { return law->bytes_per_second; }
uint32_t law_connections(const struct law *law) { return law->connections; }

static const struct rule *find(struct rules rules, bool (*covers)(const struct rule *, struct target),
                               struct target target) {
    for (size_t i = 0; i < rules.count; i++)
        if (covers(&rules.items[i], target)) return &rules.items[i];
    return NULL;
}

/* The bits of the narrowest that covers it, or -1. */
static int narrowest(struct rules rules, struct target target) {
    int bits = -1;
    for (size_t i = 0; i < rules.count; i++)
        if (rule_denies(&rules.items[i], target)) bits = MAX(bits, rules.items[i].range.bits);
    return bits;
}

static int closed_by(const struct borders *borders, struct target target) {
    if (!target.address) return -1;
    int special = address_closed_by(*target.address), own = narrowest(borders->own, target),
        cluster = narrowest(borders->cluster, target);
    return MAX(special, MAX(own, cluster));
}

/* Opening 10.0.0.0/8 must not open the cluster's own machines there, nor opening everything the metadata service. */
bool law_is_opened(const struct law *law, const struct borders *borders, struct target target) {
    int bits = closed_by(borders, target);
    return bits >= 0 && (narrowest(borders->open, target) >= bits || narrowest(law->open, target) >= bits);
}

struct verdict law_judge_claim(const struct law *law, struct target target) {
    for (size_t i = 0; i <= BOUNDS_MAX; i++) {
        const struct level *level = i < BOUNDS_MAX ? &law->bounds[i] : &law->policy;
        const struct rule *rule = find(level->deny, rule_denies, target);
        if (rule) return (struct verdict){ OUTCOME_DENIED, rule->text, level->denies };
    }
    return verdict_of(OUTCOME_ALLOWED, "");
}

/* In such an order that NOT_ALLOWED means that one more rule would help. */
struct verdict law_judge(const struct law *law, const struct borders *borders, struct target target) {
    if (law->flaw) return verdict_of(OUTCOME_UNAVAILABLE, law->flaw);
    if (closed_by(borders, target) >= 0 && !law_is_opened(law, borders, target))
        return verdict_of(OUTCOME_CLOSED_ADDRESS,
                          "its address is private, local or the cluster's own, and only the operator can open it");
    struct verdict verdict = law_judge_claim(law, target);
    if (verdict.outcome != OUTCOME_ALLOWED) return verdict;
    for (const struct level *bound = law->bounds; bound < law->bounds + BOUNDS_MAX && bound->lacks; bound++)
        if (!find(bound->allow, rule_allows, target)) return verdict_of(OUTCOME_OUT_OF_BOUNDS, bound->lacks);
    const struct rule *rule = find(law->policy.allow, rule_allows, target)
                                  ?: find(law->secret_hosts, rule_allows, target)
                                  ?: find(law->identity_hosts, rule_allows, target);
    return rule ? (struct verdict){ OUTCOME_ALLOWED, rule->text, "" }
                : verdict_of(OUTCOME_NOT_ALLOWED, "no rule allows it");
}

bool law_wants_identity(const struct law *law, struct target target) {
    return find(law->identity_hosts, rule_allows, target);
}

bool law_intercepts(const struct law *law, struct target target) {
    return find(law->secret_hosts, rule_allows, target) || law_wants_identity(law, target);
}
