/* A law is one workspace's terms made ready for use: it decides what may be reached. */
#pragma once

#include "bothy/internal/v1/charter.pb-c.h"
#include "bothy/internal/v1/gateway.pb-c.h"
#include "proto/egress/rule.h"

#define CONNECTIONS_DEFAULT 512

typedef Bothy__Internal__V1__Terms Terms;
typedef Bothy__Internal__V1__OpenSecret OpenSecret;

/* Clients see these names, as an EgressDecision's reason. */
#define OUTCOMES(X) \
    X(ALLOWED) \
    X(NOT_ALLOWED) \
    X(DENIED) \
    X(OUT_OF_BOUNDS) \
    X(CLOSED_ADDRESS) \
    X(NAME_MISMATCH) \
    X(NOT_HTTPS) \
    X(TOO_MANY_CONNECTIONS) \
    X(UNREACHABLE) \
    X(UNTRUSTED_CERTIFICATE) \
    X(UNAVAILABLE)

enum outcome {
#define X(name) OUTCOME_##name,
    OUTCOMES(X)
#undef X
};
const char *outcome_name(enum outcome outcome);

struct verdict {
    enum outcome outcome;
    const char *rule; /* That decided, or "". It lasts as long as the law. */
    const char *why;  /* Unless it is allowed: a sentence, without its subject. */
};

static inline struct verdict verdict_of(enum outcome outcome, const char *why) {
    return (struct verdict){ outcome, "", why };
}

struct rules {
    struct rule *items;
    size_t count;
};
/* Borrows the texts. `kinds` is as for rule_parse. */
int rules_parse(char *const *texts, size_t count, enum rule_kind kinds, struct rules *ret_rules, struct err *err);
void rules_add(struct rules *rules, struct rule rule);
void rules_free(struct rules *rules); /* Leaves it empty. */

/* What the node and the cluster close or open for every tenant. */
struct borders {
    struct rules own, cluster, open;
};

struct law;
/* Copies the terms. If they hold a rule that it cannot read, it allows nothing. With NULL terms likewise. */
struct law *law_new(const Terms *terms);
void law_free(struct law *law); /* Accepts NULL. */
const Terms *law_terms(const struct law *law);

struct verdict law_judge(const struct law *law, const struct borders *borders, struct target target);
/* For a name that a client gives on a connection to a bare address: only `deny` rules apply. */
struct verdict law_judge_claim(const struct law *law, struct target target);
/* Whether it is closed but for the operator's word. */
bool law_is_opened(const struct law *law, const struct borders *borders, struct target target);

/* Whether some of its requests get a secret or the identity. */
bool law_intercepts(const struct law *law, struct target target);
bool law_wants_identity(const struct law *law, struct target target);

/* The least that the policy and its bounds give. */
uint64_t law_bytes_per_second(const struct law *law); /* 0 for no limit. */
uint32_t law_connections(const struct law *law);
