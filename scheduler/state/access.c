#include "scheduler/state/access.h"

#include "common/base/clock.h"
#include "common/digest/digest.h"
#include "proto/wire/caller.h"
#include "scheduler/state/spec.h"
#include <stdio.h>

#define DAY_MS (24 * 3600 * UINT64_C(1000))
#define KEY_LIFETIME_MS_MAX (36500 * DAY_MS)
#define MINT_LIFETIME_MS_DEFAULT (15 * 60 * 1000)
#define MINT_DEPTH_MAX 8
#define SHARE_DAYS_MAX 90
/* An expired token stays for a while, so that its user is told "expired" rather than "unknown". */
#define EXPIRED_KEY_KEPT_S (30 * 24 * 3600)
#define EXPIRED_MINT_KEPT_S 3600

/* ---- Principals ---- */

const Principal *access_find_principal(const struct state *state, const char *tenant, const char *name,
                                       struct err *err) {
    const Principal *principal = state_get(state, KIND_PRINCIPAL, state_key(tenant, name).text);
    if (!principal)
        err_set(err, ERR_PRINCIPAL_NOT_FOUND, 0, "there is no principal \"%.80s\"; `bothy principal create` makes one",
                name);
    return principal;
}

const Principal *access_principal_of(const struct state *state, const Token *token) {
    return state_get(state, KIND_PRINCIPAL, state_key(token->by_operator ? "" : token->tenant, token->principal).text);
}

static int check_role(Bothy__V1__Role role, struct err *err) {
    if (role >= ROLE(ADMIN) && role <= ROLE(FINANCE)) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "give a role: admin, developer, reviewer or finance");
}

const Principal *access_add_principal(struct state *state, Principal principal, int64_t now_us, struct err *err) {
    if (spec_check_principal_name(principal.name, err) < 0 || check_role(principal.role, err) < 0) return NULL;
    if (state_account(state, principal.tenant)->counts[KIND_PRINCIPAL] >= PRINCIPALS_MAX) {
        err_set(err, ERR_RESOURCE_EXHAUSTED, 0, "a tenant has at most %d principals; delete one first", PRINCIPALS_MAX);
        return NULL;
    }
    if (principal.kind != BOTHY__V1__PRINCIPAL_KIND__PRINCIPAL_KIND_PERSON)
        principal.kind = BOTHY__V1__PRINCIPAL_KIND__PRINCIPAL_KIND_AGENT;
    Google__Protobuf__Timestamp now = timestamp_from_us(now_us);
    principal.create_time = &now;
    return state_put(state, KIND_PRINCIPAL, &principal);
}

static int check_changeable(const Principal *principal, struct err *err) {
    if (principal->tenant[0] || !text_equal(principal->name, OPERATOR_NAME)) return 0;
    return err_set(err, ERR_FAILED_PRECONDITION, 0,
                   "the principal `operator` is built in; make another for other roles");
}

static bool speaks_for(const Token *token, const void *ctx) {
    const Principal *principal = ctx;
    return token->by_operator == !principal->tenant[0] && text_equal(token->principal, principal->name);
}

const Principal *access_set_role(struct state *state, const Principal *principal, Bothy__V1__Role role,
                                 struct err *err) {
    if (check_changeable(principal, err) < 0 || check_role(role, err) < 0) return NULL;
    if (principal->role == role) return principal;
    Principal changed = *principal;
    changed.role = role;
    principal = state_put(state, KIND_PRINCIPAL, &changed);
    /* Tokens minted from an operator's key may lie with any tenant. */
    struct key prefix = principal->tenant[0] ? state_key(principal->tenant, "") : (struct key){ "" };
    MAP_FOREACH_PREFIX(entry, &state->tables[KIND_TOKEN], prefix.text)
        if (speaks_for(((const StoredToken *)entry->value)->token, principal))
            state_put(state, KIND_TOKEN, entry->value);
    return principal;
}

int access_remove_principal(struct state *state, const Principal *principal, struct err *err) {
    if (check_changeable(principal, err) < 0) return -1;
    access_revoke_all(state, principal->tenant, speaks_for, principal);
    state_remove(state, KIND_PRINCIPAL, principal);
    return 0;
}

unsigned access_scopes(const struct state *state, const Token *token) {
    const unsigned developer =
        SCOPE_READ | SCOPE_WRITE | SCOPE_EXEC | SCOPE_FILES | SCOPE_PREVIEW | SCOPE_USAGE | SCOPE_APPROVE;
    const Principal *principal = access_principal_of(state, token);
    unsigned scopes = SCOPE_SELF;
    switch (principal ? principal->role : ROLE(UNSPECIFIED)) {
    case ROLE(ADMIN): scopes |= developer | SCOPE_AUDIT | SCOPE_MANAGE | SCOPE_BILLING | SCOPES_OF_THE_OPERATOR; break;
    case ROLE(DEVELOPER): scopes |= developer; break;
    case ROLE(REVIEWER): scopes |= SCOPE_READ | SCOPE_PREVIEW | SCOPE_APPROVE; break;
    case ROLE(FINANCE): scopes |= SCOPE_USAGE | SCOPE_BILLING | SCOPE_ACCOUNTING; break;
    default: break;
    }
    if (token->tenant[0]) scopes &= ~(unsigned)SCOPES_OF_THE_OPERATOR;
    if (token->parent_id[0]) scopes &= ~(unsigned)SCOPE_MANAGE; /* Or it could make a key that outlives it. */
    return scopes & (token->route[0] ? SCOPE_PREVIEW : token->review ? SCOPE_READ | SCOPE_PREVIEW : ~0U);
}

/* ---- Making tokens ---- */

static bool is_full(struct state *state, const char *tenant, bool minting) {
    return state_account(state, tenant)->counts[KIND_TOKEN] + (minting ? TOKENS_KEPT_FOR_KEYS : 0) >= TOKENS_MAX;
}

static bool has_expired(const Token *token, const void *now_us) {
    return token->expire_time && token->expire_time->seconds < *(const int64_t *)now_us / US_PER_S;
}

/* Expired tokens are kept only for a better error, which is not worth a refusal. */
static void make_room(struct state *state, const char *tenant, bool minting, int64_t now_us) {
    if (is_full(state, tenant, minting)) access_revoke_all(state, tenant, has_expired, &now_us);
}

static const StoredToken *store_token(struct state *state, Token token, const char *id, const char *hash,
                                      int64_t now_us, int64_t expire_us, struct err *err) {
    if (name_check_text("a token's name", token.name, err) < 0) return NULL;
    if (is_full(state, token.tenant, token.parent_id[0])) {
        err_set(
            err, ERR_RESOURCE_EXHAUSTED, 0,
            "a tenant has at most %d tokens, and the last %d are kept for API keys; revoke some, or mint shorter ones",
            TOKENS_MAX, TOKENS_KEPT_FOR_KEYS);
        return NULL;
    }
    scoped(drop_mem) char *prefix = mem_printf("bothy_%s", id);
    Google__Protobuf__Timestamp now = timestamp_from_us(now_us), expiry = timestamp_from_us(expire_us);
    token.id = (char *)id;
    token.prefix = text_equal(id, OPERATOR_NAME) ? "" : prefix; /* We know only the configured token's hash. */
    token.create_time = &now;
    token.expire_time = expire_us ? &expiry : NULL;
    StoredToken stored = BOTHY__INTERNAL__V1__STORED_TOKEN__INIT;
    stored.token = &token;
    stored.hash = (char *)hash;
    return state_put(state, KIND_TOKEN, &stored);
}

const StoredToken *access_add_token(struct state *state, Token draft, const char *id, const char *hash, int64_t now_us,
                                    uint64_t lifetime_ms, struct err *err) {
    if (lifetime_ms > KEY_LIFETIME_MS_MAX) {
        err_set(err, ERR_INVALID_ARGUMENT, 0,
                "`lifetime` is over 100 years; leave it out for a key that never expires");
        return NULL;
    }
    if (!access_find_principal(state, draft.tenant, draft.principal, err)) return NULL;
    draft.by_operator = !draft.tenant[0];
    make_room(state, draft.tenant, false, now_us);
    return store_token(state, draft, id, hash, now_us, lifetime_ms ? now_us + (int64_t)lifetime_ms * 1000 : 0, err);
}

void access_install_operator(struct state *state, const char *token_hash, int64_t now_us) {
    const StoredToken *old = map_get(&state->token_ids, OPERATOR_NAME);
    if (old && text_equal(old->hash, token_hash)) return;
    if (old) access_revoke(state, old);
    struct err never;
    Principal principal = BOTHY__V1__PRINCIPAL__INIT;
    principal.name = OPERATOR_NAME;
    principal.kind = BOTHY__V1__PRINCIPAL_KIND__PRINCIPAL_KIND_PERSON;
    principal.role = ROLE(ADMIN);
    if (!old) access_add_principal(state, principal, now_us, &never);
    Token token = BOTHY__V1__TOKEN__INIT;
    token.name = "from the scheduler's configuration";
    token.principal = OPERATOR_NAME;
    access_add_token(state, token, OPERATOR_NAME, token_hash, now_us, 0, &never);
}

/* The method table, and one more row for private routes. */
#define CHOICE_COUNT (METHOD_COUNT + 1)

static struct method_path choice_name(size_t choice) {
    return choice < METHOD_COUNT ? method_name(method_get(choice)) : (struct method_path){ METHOD_NAME_PREVIEW };
}

static unsigned choice_scope(size_t choice) {
    return choice < METHOD_COUNT ? method_get(choice)->scope : SCOPE_PREVIEW;
}

static bool may_use(const Token *parent, unsigned scopes, size_t choice) {
    bool listed = parent->n_methods == 0 || choice_scope(choice) == SCOPE_SELF;
    for (size_t i = 0; !listed && i < parent->n_methods; i++)
        listed = text_equal(parent->methods[i], choice_name(choice).text);
    return listed && (scopes & choice_scope(choice));
}

static int choose_methods(const Token *parent, unsigned scopes, const char *pattern, bool chosen[CHOICE_COUNT],
                          struct err *err) {
    const char *wanted = text_after(pattern + (pattern[0] == '/'), "bothy.v1.") ?: pattern;
    size_t len = strlen(wanted);
    bool whole_service = len > 2 && text_equal(wanted + len - 2, "/*"), known = false, allowed = false;
    for (size_t choice = 0; choice < CHOICE_COUNT; choice++) {
        if (choice_scope(choice) == SCOPE_NONE ||
            strncmp(choice_name(choice).text, wanted, whole_service ? len - 1 : len + 1) != 0)
            continue;
        known = true;
        if (may_use(parent, scopes, choice)) allowed = chosen[choice] = true;
    }
    if (!known)
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "there is no method \"%.80s\"; write one like ProcessService/Run, FileService/* or preview",
                       pattern);
    if (allowed) return 0;
    return err_set(err, ERR_PERMISSION_DENIED, 0, "a token minted from this one cannot use %s; use a wider one",
                   pattern);
}

struct method_list {
    bool chosen[CHOICE_COUNT];
    struct method_path names[CHOICE_COUNT];
    char *methods[CHOICE_COUNT];
};

/* To those that are chosen. The token borrows from the list. */
static void limit_methods(Token *token, struct method_list *list) {
    token->methods = list->methods;
    token->n_methods = 0;
    for (size_t choice = 0; choice < CHOICE_COUNT; choice++) {
        list->names[choice] = choice_name(choice);
        if (list->chosen[choice]) list->methods[token->n_methods++] = list->names[choice].text;
    }
}

static int narrow_place(const struct state *state, const CallHeader *caller,
                        const Bothy__V1__TokenServiceMintRequest *request, Token *token, struct err *err) {
    if (!request->project[0] && !request->workspace[0]) return 0;
    if (!caller->tenant[0])
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "a project or workspace belongs to a tenant; name it in `tenant`");
    if (request->workspace[0]) {
        const struct workspace *workspace = state_find_workspace(state, caller, request->workspace, err);
        if (!workspace) return -1;
        token->workspace_id = workspace->stored->placement->id;
        token->project = workspace->stored->placement->project;
    }
    if (!request->project[0]) return 0;
    if (token->project[0] ? !text_equal(token->project, request->project)
                          : !state_get(state, KIND_PROJECT, state_key(caller->tenant, request->project).text))
        return err_set(err, ERR_PROJECT_NOT_FOUND, 0,
                       "there is no project \"%.80s\" within reach; `bothy project ls` lists them", request->project);
    token->project = request->project;
    return 0;
}

static const Token *parent_of(const struct state *state, const Token *token) {
    const StoredToken *parent = map_get(&state->token_ids, token->parent_id);
    return parent ? parent->token : NULL;
}

static int mint_expiry(const struct state *state, const Token *parent, uint64_t lifetime_ms, int64_t now_us,
                       int64_t *ret_expire_us, struct err *err) {
    int64_t parent_expire_us = INT64_MAX;
    if (timestamp_to_us(parent->expire_time, "expire_time", &parent_expire_us, err) < 0) return -1;
    int depth = 0;
    for (const Token *ancestor = parent; ancestor; ancestor = parent_of(state, ancestor))
        if (++depth > MINT_DEPTH_MAX)
            return err_set(err, ERR_FAILED_PRECONDITION, 0,
                           "tokens are minted %d deep at most; mint from an earlier one", MINT_DEPTH_MAX);
    int64_t expire_us = now_us + (int64_t)lifetime_ms * 1000;
    *ret_expire_us = expire_us < parent_expire_us ? expire_us : parent_expire_us;
    return 0;
}

static int read_lifetime(const Google__Protobuf__Duration *lifetime, uint64_t ms_max, const char *refusal,
                         uint64_t *lifetime_ms, struct err *err) {
    if (duration_to_ms(lifetime, "lifetime", lifetime_ms, err) < 0) return -1;
    return *lifetime_ms <= ms_max ? 0 : err_set(err, ERR_INVALID_ARGUMENT, 0, "%s", refusal);
}

static const StoredToken *store_lasting(struct state *state, Token token, const void *request, const char *id,
                                        const char *hash, int64_t now_us, int64_t expire_us, struct err *err) {
    scoped(buf_free) struct buf packed = { 0 };
    message_pack(request, &packed);
    struct digest digest = digest_of(buf_slice(&packed));
    const StoredToken *stored =
        map_get(&state->lasting_tokens, state_project_key(token.workspace_id, token.parent_id, digest.text).text);
    if (stored || !(stored = store_token(state, token, id, hash, now_us, expire_us, err))) return stored;
    StoredToken marked = *stored;
    marked.lasting = digest.text;
    return state_put(state, KIND_TOKEN, &marked);
}

const StoredToken *access_mint(struct state *state, const CallHeader *caller,
                               const Bothy__V1__TokenServiceMintRequest *request, const char *id, const char *hash,
                               int64_t now_us, struct err *err) {
    make_room(state, caller->tenant, true, now_us); /* First, since it could take the parent. */
    const StoredToken *stored = access_callers_token(state, caller, err);
    if (!stored) return NULL;
    const Token *parent = stored->token;
    Token token = *parent;
    token.tenant = caller->tenant;
    token.name = request->name;
    token.parent_id = parent->id;
    int64_t expire_us = 0;
    uint64_t lifetime_ms = request->lasting ? KEY_LIFETIME_MS_MAX : MINT_LIFETIME_MS_DEFAULT;
    if (request->lasting && (request->lifetime || !request->workspace[0])) {
        err_set(err, ERR_INVALID_ARGUMENT, 0,
                "a lasting token ends with its workspace; name that, and give no lifetime");
        return NULL;
    }
    if ((!request->lasting &&
         read_lifetime(request->lifetime, DAY_MS, "a minted token lasts 24 hours at most; make an API key for longer",
                       &lifetime_ms, err) < 0) ||
        mint_expiry(state, parent, lifetime_ms, now_us, &expire_us, err) < 0 ||
        narrow_place(state, caller, request, &token, err) < 0)
        return NULL;

    struct method_list list = { 0 };
    for (size_t i = 0; i < request->n_methods; i++)
        if (choose_methods(parent, access_scopes(state, &token), request->methods[i], list.chosen, err) < 0)
            return NULL;
    if (request->n_methods) limit_methods(&token, &list);
    if (request->lasting)
        return store_lasting(state, token, request, id, hash, now_us, parent->expire_time ? expire_us : 0, err);
    return store_token(state, token, id, hash, now_us, expire_us, err);
}

int access_read_link_lifetime(const Google__Protobuf__Duration *lifetime, uint64_t *lifetime_ms, struct err *err) {
    return read_lifetime(lifetime, SHARE_DAYS_MAX * DAY_MS, "a link lasts 90 days at most; make a new one then",
                         lifetime_ms, err);
}

const StoredToken *access_grant(struct state *state, const struct grant *grant, const struct token_mark *mark,
                                struct err *err) {
    scoped(drop_mem) char *parent_id = mem_strdup(grant->parent_id);
    make_room(state, grant->tenant, true, mark->now_us);
    const StoredToken *stored = map_get(&state->token_ids, parent_id);
    if (!stored) return err_set(err, ERR_TOKEN_REVOKED, 0, "the token has been revoked; use another"), NULL;
    const Token *parent = stored->token;
    int64_t expire_us = 0;
    if (mint_expiry(state, parent, grant->lifetime_ms, mark->now_us, &expire_us, err) < 0) return NULL;
    Token token = *parent;
    token.tenant = (char *)grant->tenant;
    token.name = (char *)grant->name;
    token.parent_id = parent->id;
    token.project = (char *)grant->project;
    token.workspace_id = (char *)grant->workspace_id;
    token.route = (char *)(grant->route ?: "");
    token.task = (char *)(grant->task ?: "");
    token.review = grant->is_review;
    struct method_list list = { .chosen[METHOD_COUNT] = grant->route != NULL };
    for (const char *const *pattern = grant->methods; pattern && *pattern; pattern++)
        (void)choose_methods(parent, access_scopes(state, parent), *pattern, list.chosen, err);
    limit_methods(&token, &list);
    if (token.n_methods) return store_token(state, token, mark->id, mark->hash, mark->now_us, expire_us, err);
    return NULL; /* With no method it would have them all. */
}

const StoredToken *access_share(struct state *state, const CallHeader *caller, const struct share_order *order,
                                const char *id, const char *hash, int64_t now_us, struct err *err) {
    const StoredToken *stored = access_callers_token(state, caller, err);
    struct grant grant = { caller->token_id, caller->tenant, order->placement->project, order->placement->id,
                           order->note,      DAY_MS,         .route = order->route };
    bool chosen[CHOICE_COUNT];
    if (!stored ||
        choose_methods(stored->token, access_scopes(state, stored->token), METHOD_NAME_PREVIEW, chosen, err) < 0 ||
        access_read_link_lifetime(order->lifetime, &grant.lifetime_ms, err) < 0)
        return NULL;
    return access_grant(state, &grant, &(struct token_mark){ id, hash, now_us }, err);
}

void access_prolong(struct state *state, const StoredToken *stored, uint64_t lifetime_ms, int64_t now_us) {
    StoredToken changed = *stored;
    Token token = *stored->token;
    const Token *parent = parent_of(state, &token);
    int64_t expire_us = 0;
    Google__Protobuf__Timestamp expiry;
    if (parent && token.expire_time && !has_expired(&token, &now_us) &&
        mint_expiry(state, parent, lifetime_ms, now_us, &expire_us, &(struct err){ 0 }) == 0 &&
        expire_us > timestamp_us(token.expire_time)) {
        expiry = timestamp_from_us(expire_us);
        token.expire_time = &expiry;
    }
    changed.token = &token;
    state_put(state, KIND_TOKEN, &changed);
}

const StoredToken *access_lend(struct state *state, const StoredBuild *build, const char *id, const char *hash,
                               int64_t now_us, struct err *err) {
    make_room(state, build->tenant, true, now_us);
    const StoredToken *key = map_get(&state->token_ids, build->api_key);
    if (!key || has_expired(key->token, &now_us)) {
        err_set(err, ERR_TOKEN_REVOKED, 0, "the API key that asked for it has expired or been revoked; ask again");
        return NULL;
    }
    scoped(drop_mem) char *name = mem_printf("build %s", build->name);
    Token token = *key->token;
    token.tenant = build->tenant;
    token.name = name;
    token.parent_id = key->token->id;
    token.project = build->build->project;
    int64_t expire_us;
    const StoredToken *stored = mint_expiry(state, key->token, DAY_MS, now_us, &expire_us, err) < 0
                                    ? NULL
                                    : store_token(state, token, id, hash, now_us, expire_us, err);
    if (!stored) return NULL;
    StoredToken marked = *stored;
    marked.build = build->name;
    if (build->build->kind == BOTHY__V1__BUILD_KIND__BUILD_KIND_ROLLOUT) marked.release = build->build->release;
    return state_put(state, KIND_TOKEN, &marked);
}

int access_check_method(const struct state *state, const CallHeader *caller, enum method_id method, struct err *err) {
    const StoredToken *stored = access_callers_token(state, caller, err);
    bool chosen[CHOICE_COUNT];
    return stored ? choose_methods(stored->token, caller->scopes, choice_name(method).text, chosen, err) : -1;
}

struct key access_author(const Token *token) {
    struct key name;
    (void)snprintf(name.text, sizeof name.text, "%s%s", token->by_operator ? OPERATOR_NAME ":" : "", token->principal);
    return name;
}

/* ---- Ending tokens ---- */

const StoredToken *access_callers_token(const struct state *state, const CallHeader *caller, struct err *err) {
    const StoredToken *stored = map_get(&state->token_ids, caller->token_id);
    if (!stored) err_set(err, ERR_TOKEN_REVOKED, 0, "the token has been revoked; use another");
    return stored;
}

const char *access_api_key_of(const struct state *state, const CallHeader *caller) {
    const StoredToken *stored = map_get(&state->token_ids, caller->token_id);
    const char *id = caller->token_id;
    for (const Token *token = stored ? stored->token : NULL; token; token = parent_of(state, token)) id = token->id;
    return id;
}

bool access_may_revoke(const struct state *state, const CallHeader *caller, const Token *token) {
    if (caller->scopes & SCOPE_MANAGE && caller_reaches(caller, token->tenant, "", "")) return true;
    while (token && !text_equal(token->id, caller->token_id)) token = parent_of(state, token);
    return token != NULL;
}

uint32_t access_revoke(struct state *state, const StoredToken *stored) {
    uint32_t count = 1;
    struct key children = state_key(stored->token->id, "");
    for (const struct map_entry *child; (child = map_next(&state->children, children.text, NULL));)
        count += access_revoke(state, child->value);
    state_remove(state, KIND_TOKEN, stored);
    return count;
}

void access_retire_lasting(struct state *state, const StoredToken *stored) {
    StoredToken retired = *stored;
    retired.lasting = stored->token->id; /* No request has that digest. */
    state_put(state, KIND_TOKEN, &retired);
}

void access_end_lasting(struct state *state, const char *workspace_id) {
    struct key prefix = state_key(workspace_id, "");
    for (const struct map_entry *entry; (entry = map_next(&state->lasting_tokens, prefix.text, NULL));)
        access_revoke(state, entry->value);
}

/* A revocation takes other entries with it, so this finds its place again by key. */
static void revoke_matching(struct state *state, const char *prefix, bool (*matches)(const Token *, const void *),
                            const void *ctx) {
    struct key last = { "" };
    for (const struct map_entry *entry; (entry = map_next(&state->tables[KIND_TOKEN], prefix, last.text));) {
        text_copy(last.text, entry->key);
        if (!matches || matches(((const StoredToken *)entry->value)->token, ctx)) access_revoke(state, entry->value);
    }
}

void access_revoke_all(struct state *state, const char *tenant, bool (*matches)(const Token *token, const void *ctx),
                       const void *ctx) {
    revoke_matching(state, state_key(tenant, "").text, matches, ctx);
}

static bool expired_long_ago(const Token *token, const void *now_us) {
    int64_t kept_s = token->parent_id[0] ? EXPIRED_MINT_KEPT_S : EXPIRED_KEY_KEPT_S;
    return token->expire_time && token->expire_time->seconds + kept_s < *(const int64_t *)now_us / US_PER_S;
}

void access_forget_expired(struct state *state, int64_t now_us) {
    revoke_matching(state, "", expired_long_ago, &now_us);
}
