/* Egress rules, as bothy.v1.EgressPolicy describes them: reading them, and what each covers. Pure. */
#pragma once

#include <stddef.h>

#include "common/base/err.h"
#include "proto/egress/address.h"

#define HOST_CHARS_MAX 253
#define RULES_MAX 256 /* In one list. */
#define POLICY_SECRETS_MAX 16
#define CONTACTS_MAX 256 /* Of the hosts that a sandbox has connected to, so many are named. */
#define BOUNDS_MAX 3     /* The operator's, the tenant's and the project's. */
/* What the log gives as the rule where a secret, whose name follows, or the identity has allowed a host. */
#define BY_SECRET "secret:"
#define BY_IDENTITY "identity"
#define PEER_SUFFIX ".bothy.internal"
#define HTTPS_PORT 443

enum rule_kind {
    RULE_HOST = 1 << 0,
    RULE_SUFFIX = 1 << 1,
    RULE_RANGE = 1 << 2,
    RULE_PUBLIC = 1 << 3,
    RULE_PRESET = 1 << 4,
    RULE_ANY_NAME = RULE_HOST | RULE_SUFFIX,
    RULE_ANY = (RULE_PRESET << 1) - 1,
};

struct rule {
    const char *text; /* Borrowed. */
    enum rule_kind kind;
    const char *name; /* In `text`: the host, or the suffix with its dot. */
    size_t name_len;
    const struct preset *preset;
    struct range range;
    uint16_t first_port, last_port; /* 0 and 65535 if it names none. */
};

/* Where a connection is to go. */
struct target {
    const char *name;              /* In lower case. "" for a connection to a bare address. */
    const struct address *address; /* NULL until the name has been looked up. */
    uint16_t port;                 /* 0 if only the name is asked about. */
};

/* `kinds` are those that are accepted. Case does not matter. */
int rule_parse(const char *text, enum rule_kind kinds, struct rule *ret_rule, struct err *err);
/* The same for a host that is spoken to in HTTPS, whose port is 443 unless it names another. */
int rule_parse_https(const char *text, struct rule *ret_rule, struct err *err);

/* A range allows only a bare address, so that no name is looked up on its account; but it denies a name that leads
 * into it. With no port, a rule allows if it covers some port, and denies if it covers all. */
bool rule_allows(const struct rule *rule, struct target target);
bool rule_denies(const struct rule *rule, struct target target);

struct rule_text {
    char text[HOST_CHARS_MAX + sizeof "[]:65535"];
};
/* The narrowest rule for a name or an address, and a port unless that is 0. */
struct rule_text rule_for(const char *host, uint16_t port);
/* The same, but a preset other than `public` and `project` if one covers it. */
struct rule_text rule_suggest(const char *host, uint16_t port);

/* At least two labels of letters, digits, hyphens and underscores, the last not a number. Such a name is safe in a
 * shell, a header and a certificate. */
bool host_is_valid(const char *name, size_t len);
bool host_is_peer(const char *name);
