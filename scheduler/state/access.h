/* Principals and tokens: what each may do, what may be minted from it, and what ends with it. */
#pragma once

#include "scheduler/state/state.h"

#define PRINCIPALS_MAX 1000 /* For each tenant, as is the next. */
#define TOKENS_MAX 10000
/* Any token may mint, so minting leaves this many of those for the keys of an admin. */
#define TOKENS_KEPT_FOR_KEYS 100
/* The principal, and the id of the token, that the configuration gives the operator. */
#define OPERATOR_NAME "operator"
#define FIRST_ADMIN_NAME "admin"

#define ROLE(name) BOTHY__V1__ROLE__ROLE_##name

/* Makes the configured token the one that is in force. An earlier one is revoked, with all minted from it. */
void access_install_operator(struct state *state, const char *token_hash, int64_t now_us);

const Principal *access_find_principal(const struct state *state, const char *tenant, const char *name,
                                       struct err *err);
const Principal *access_principal_of(const struct state *state, const Token *token); /* NULL if Redis has lost it. */
const Principal *access_add_principal(struct state *state, Principal principal, int64_t now_us, struct err *err);
/* Notes a change to each of its tokens too, since edges hold their scopes. */
const Principal *access_set_role(struct state *state, const Principal *principal, Bothy__V1__Role role,
                                 struct err *err);
int access_remove_principal(struct state *state, const Principal *principal, struct err *err);

unsigned access_scopes(const struct state *state, const Token *token); /* Bits of enum scope. */

/* Completes a draft that has its tenant, name and principal, and stores it. `lifetime_ms` is 0 for ever. */
const StoredToken *access_add_token(struct state *state, Token draft, const char *id, const char *hash, int64_t now_us,
                                    uint64_t lifetime_ms, struct err *err);
/* Stores a token that is nowhere wider than the caller's. For a lasting one it may give an earlier one instead. */
const StoredToken *access_mint(struct state *state, const CallHeader *caller,
                               const Bothy__V1__TokenServiceMintRequest *request, const char *id, const char *hash,
                               int64_t now_us, struct err *err);

/* What a new token is known by, and when it is made. */
struct token_mark {
    const char *id, *hash;
    int64_t now_us;
};

/* A token for one workspace, whose limits bothy chooses. The caller has checked that the parent reaches it. */
struct grant {
    const char *parent_id, *tenant, *project, *workspace_id, *name;
    uint64_t lifetime_ms;
    const char *const *methods; /* Patterns, ending with NULL. It gets what of them its parent may use. */
    const char *route;          /* Instead of those. */
    const char *task;
    bool is_review;
};
const StoredToken *access_grant(struct state *state, const struct grant *grant, const struct token_mark *mark,
                                struct err *err);
int access_read_link_lifetime(const Google__Protobuf__Duration *lifetime, uint64_t *lifetime_ms, struct err *err);
/* To so long from now, if that is later, it has not expired, and its parent lasts. Edges hear of it in any case. */
void access_prolong(struct state *state, const StoredToken *stored, uint64_t lifetime_ms, int64_t now_us);

/* A share link opens one route and can make no call. */
struct share_order {
    const Placement *placement;
    const char *route, *note;
    const Google__Protobuf__Duration *lifetime;
};
const StoredToken *access_share(struct state *state, const CallHeader *caller, const struct share_order *order,
                                const char *id, const char *hash, int64_t now_us, struct err *err);

/* For a worker: minted from the build's API key, and limited to its project. */
const StoredToken *access_lend(struct state *state, const StoredBuild *build, const char *id, const char *hash,
                               int64_t now_us, struct err *err);
/* For a call that has another method's effect too. */
int access_check_method(const struct state *state, const CallHeader *caller, enum method_id method, struct err *err);
struct key access_author(const Token *token); /* Its principal. One of the operator's is "operator:NAME". */

const StoredToken *access_callers_token(const struct state *state, const CallHeader *caller, struct err *err);
bool access_may_revoke(const struct state *state, const CallHeader *caller, const Token *token);
uint32_t access_revoke(struct state *state, const StoredToken *stored); /* Returns how many have gone with it. */
/* Revokes those of the tenant for which `matches` holds (all, if it is NULL), and those minted from them. */
void access_revoke_all(struct state *state, const char *tenant, bool (*matches)(const Token *token, const void *ctx),
                       const void *ctx);
void access_retire_lasting(struct state *state, const StoredToken *stored); /* access_mint gives it no more. */
void access_end_lasting(struct state *state, const char *workspace_id);
void access_forget_expired(struct state *state, int64_t now_us);
/* The id of the caller's token if that is an API key, or else of the key that it descends from. */
const char *access_api_key_of(const struct state *state, const CallHeader *caller);
