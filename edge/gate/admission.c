#include "edge/gate/admission.h"

#include "common/base/clock.h"
#include "proto/wire/caller.h"

#include <stdio.h>
#include <strings.h>

#define TENANT_NAME_BYTES_MAX 63

const char *admission_bearer(const char *authorization) {
    static const char scheme[] = "Bearer";
    if (!authorization || strncasecmp(authorization, scheme, strlen(scheme)) != 0) return NULL;
    const char *rest = authorization + strlen(scheme), *token = rest + strspn(rest, " \t");
    return token > rest && *token ? token : NULL;
}

struct sha256_hex admission_hash(const char *token) {
    return token ? crypto_sha256_hex(slice_str(token)) : (struct sha256_hex){ "" };
}

/* ---- The token ---- */

static int check_active(const TenantListing *tenant, struct err *err) {
    if (!tenant->suspended) return 0;
    if (tenant->over_budget)
        return err_set(err, ERR_OVER_BUDGET, 0,
                       "the tenant has used up its budget; ask the cluster's operator to raise it");
    return err_set(err, ERR_TENANT_SUSPENDED, 0, "the tenant is suspended; ask the cluster's operator to resume it");
}

static int authenticate(const struct catalog *catalog, const struct claim *claim, struct moment moment,
                        struct admission *out, struct err *err) {
    if (!claim->token_hash.text[0])
        return err_set(err, ERR_UNAUTHENTICATED, 0,
                       "the request has no token; add the header \"Authorization: Bearer $BOTHY_TOKEN\", with the "
                       "token that `bothy env` prints");
    /* The search's timing tells of hashes only, from which no token can be worked out. */
    const TokenListing *token = out->token = catalog_token(catalog, claim->token_hash.text);
    if (token && token->tenant[0]) {
        out->tenant = token->tenant;
        out->payer = catalog_tenant(catalog, token->tenant);
    }
    if (moment.cut_off)
        return err_set(err, ERR_UNAVAILABLE, 0,
                       "the edge has been without the scheduler for longer than offline_token_lifetime, so it trusts "
                       "no token; ask the operator to bring the scheduler back");
    if (!token || (token->tenant[0] && !out->payer)) {
        if (moment.token_was_known)
            return err_set(err, ERR_TOKEN_REVOKED, 0, "the token has been revoked; use another");
        out->unknown = true;
        return err_set(err, ERR_UNAUTHENTICATED, 0,
                       "the token is not one of this cluster's, or has been revoked; set BOTHY_TOKEN to the one that "
                       "`bothy env` prints, or to a new one from `bothy admin token create`");
    }
    if (token->expire_time_us && token->expire_time_us <= moment.wall_us)
        return err_set(err, ERR_TOKEN_EXPIRED, 0, "the token expired at %s; mint or create another",
                       clock_format(token->expire_time_us).text);
    return out->payer && !token->by_operator ? check_active(out->payer, err) : 0;
}

static const char *who_has(enum scope scope) {
    switch (scope) {
    case SCOPE_READ:
    case SCOPE_APPROVE:
    case SCOPE_PREVIEW: return "a token whose role is reviewer, developer or admin";
    case SCOPE_WRITE:
    case SCOPE_EXEC:
    case SCOPE_FILES: return "a token whose role is developer or admin";
    case SCOPE_USAGE: return "a token whose role is finance, developer or admin";
    case SCOPE_BILLING: return "a token whose role is finance or admin";
    case SCOPE_ACCOUNTING: return "an operator's key whose role is finance or admin, as BOTHY_ADMIN_TOKEN";
    case SCOPE_AUDIT: return "a token whose role is admin";
    case SCOPE_MANAGE: return "an API key, not a minted token, whose role is admin";
    case SCOPE_OPERATE:
        return "an operator's key whose role is admin, such as the BOTHY_ADMIN_TOKEN that `bothy env` prints";
    case SCOPE_ROLLOUT:
    case SCOPE_SELF:
    case SCOPE_NONE: break;
    }
    return "another method";
}

/* `name` is as in a token's list of methods, and `what` is for people. */
static int check_powers(const TokenListing *token, enum scope scope, const char *name, const char *what,
                        struct err *err) {
    if (token->route[0] && !text_equal(name, METHOD_NAME_PREVIEW))
        return err_set(err, ERR_PERMISSION_DENIED, 0, "a share link opens its route and nothing else; use a token");
    bool is_listed = token->n_methods == 0 || scope == SCOPE_SELF;
    for (size_t i = 0; !is_listed && i < token->n_methods; i++) is_listed = text_equal(token->methods[i], name);
    if (is_listed && token->scopes & scope) return 0;
    if (token->review)
        return err_set(err, ERR_PERMISSION_DENIED, 0, "a review link shows one task and takes comments; use a token");
    if (token->task[0])
        return err_set(err, ERR_PERMISSION_DENIED, 0, "a task's token may not use %s; ask the task's owner", what);
    if (!(token->scopes & scope))
        return err_set(err, ERR_PERMISSION_DENIED, 0, "this token of \"%s\" may not use %s; use %s", token->principal,
                       what, who_has(scope));
    return err_set(err, ERR_PERMISSION_DENIED, 0,
                   "this token was minted for other methods than %s; mint one whose `methods` has \"%s\"", what, name);
}

bool admission_is_tool_call(const struct method *method) {
    return method->scope != SCOPE_SELF && !method_is_of_tasks(method);
}

/* Between its rounds an agent may still look, to answer a comment. */
static int check_task(const TokenListing *token, const struct method *method, struct admission *out, struct err *err) {
    if (!token->task_halt[0] || !admission_is_tool_call(method) ||
        (method->effect == EFFECT_READS && !token->task_over_budget))
        return 0;
    out->unknown = true; /* It may have been set running a moment ago. */
    return err_set(err, token->task_over_budget ? ERR_OVER_BUDGET : ERR_TASK_NOT_RUNNING, 0, "%s", token->task_halt);
}

static enum reach reach_of(const TokenListing *token) {
    return token->workspace_id[0] ? REACH_WORKSPACE : token->project[0] ? REACH_PROJECT : REACH_TENANT;
}

static bool reaches(const TokenListing *token, const WorkspaceListing *workspace) {
    Bothy__Internal__V1__CallHeader caller = admission_header(token, NULL);
    return caller_reaches(&caller, workspace->tenant, workspace->project, workspace->id);
}

Bothy__Internal__V1__CallHeader admission_header(const TokenListing *token, const char *tenant) {
    Bothy__Internal__V1__CallHeader header = BOTHY__INTERNAL__V1__CALL_HEADER__INIT;
    header.tenant = tenant ? (char *)tenant : token->tenant;
    header.token_id = token->id;
    header.by_operator = token->by_operator;
    header.scopes = token->scopes;
    header.only_project = token->project;
    header.only_workspace_id = token->workspace_id;
    header.only_task = token->task;
    header.by_review = token->review;
    return header;
}

/* ---- Calls ---- */

static bool could_name_a_tenant(const char *name) {
    size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    return !name[len] && len <= TENANT_NAME_BYTES_MAX;
}

/* A tenant that has gone may still need its last invoice put right. For other changes, the name is likelier a slip. */
static bool outlasts_tenant(const struct method *method) {
    return method->effect == EFFECT_READS || method->id == METHOD_INVOICE_CREDIT;
}

static int act_for(const struct catalog *catalog, const struct method *method, const char *name, struct admission *out,
                   struct err *err) {
    if (!name[0] || (out->tenant && text_equal(out->tenant, name))) return 0;
    if (out->token->tenant[0])
        return err_set(err, ERR_TENANT_NOT_FOUND, 0,
                       "there is no tenant \"%.80s\" for this token, which is of \"%s\"; name that one, or none", name,
                       out->tenant);
    if (out->tenant)
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "the Bothy-Tenant header says \"%s\" and `tenant` says \"%.80s\"; name one tenant", out->tenant,
                       name);
    const TenantListing *named = catalog_tenant(catalog, name);
    /* A deleted tenant's usage and audit entries stay, and the catalog cannot tell it from one that never was. */
    if (!named && !(method->owner == OWNER_BILLING && could_name_a_tenant(name) && outlasts_tenant(method))) {
        out->unknown = true;
        return err_set(err, ERR_TENANT_NOT_FOUND, 0, "there is no tenant \"%.80s\"; `bothy admin tenant ls` lists them",
                       name);
    }
    out->tenant = name;
    /* Work on a node counts as the tenant's. The rest does not, so that a tenant cannot keep the operator out. */
    if (method->owner != OWNER_SCHEDULER && method->owner != OWNER_BILLING) out->payer = named;
    return 0;
}

static int find_workspace(const struct catalog *catalog, const char *name, struct admission *out, struct err *err) {
    if (!name[0]) return err_set(err, ERR_INVALID_ARGUMENT, 0, "`workspace` is empty; give a workspace's name or id");
    const WorkspaceListing *workspace = catalog_tenant_workspace(catalog, out->tenant, name);
    if (workspace && reaches(out->token, workspace)) {
        out->workspace = workspace;
        return 0;
    }
    /* One that is hidden waits for the scheduler too, so that the answer's delay does not give it away. */
    out->unknown = true;
    return err_set(err, ERR_WORKSPACE_NOT_FOUND, 0, "there is no workspace \"%.80s\"; `bothy ls` lists yours", name);
}

static int decide_call(const struct catalog *catalog, const struct claim *claim, struct moment moment,
                       struct admission *out, struct err *err) {
    const struct method *method = claim->method;
    struct method_path name = method_name(method);
    if (authenticate(catalog, claim, moment, out, err) < 0 ||
        act_for(catalog, method, claim->header_tenant, out, err) < 0 ||
        check_powers(out->token, method->scope, name.text, name.text, err) < 0 ||
        check_task(out->token, method, out, err) < 0)
        return -1;
    if (reach_of(out->token) > method->reach)
        return err_set(err, ERR_PERMISSION_DENIED, 0,
                       "this token is limited to one %s, and %s goes beyond it; use a token for the whole %s",
                       out->token->workspace_id[0] ? "workspace" : "project", name.text,
                       method->reach == REACH_PROJECT ? "project" : "tenant");
    if (!claim->has_message) return 0;
    if (act_for(catalog, method, claim->message_tenant, out, err) < 0) return -1;
    if (!out->tenant && method->realm == REALM_ONE)
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "%s is about one tenant, and an operator's key has none; name one with the header "
                       "\"Bothy-Tenant: NAME\" (--tenant NAME), or use a tenant's key such as BOTHY_TOKEN",
                       name.text);
    if (method->owner != OWNER_WORKSPACE_NODE) return 0;
    if (find_workspace(catalog, claim->workspace, out, err) < 0) return -1;
    bool is_barred =
        out->workspace->replica && method->effect == EFFECT_CHANGES && !(out->token->scopes & SCOPE_ROLLOUT);
    return is_barred ? caller_refuse_replica(out->workspace->name, err) : 0;
}

/* ---- Routes ---- */

static const WorkspaceListing *choose_replica(const struct catalog *catalog, const NameListing *named, size_t turn) {
    for (size_t i = 0; i < named->n_replicas; i++) {
        const WorkspaceListing *replica = catalog_workspace(catalog, named->replicas[(turn + i) % named->n_replicas]);
        if (replica) return replica;
    }
    return catalog_workspace(catalog, named->workspace_id);
}

static void find_route(const struct catalog *catalog, const struct claim *claim, struct admission *out) {
    if (!claim->route[0]) {
        out->target = catalog_workspace(catalog, claim->workspace);
        out->route = catalog_port(out->target, claim->port) ?: catalog_port(out->target, 0);
        return;
    }
    const NameListing *named = catalog_route(catalog, claim->route);
    const WorkspaceListing *now = named ? choose_replica(catalog, named, claim->turn) : NULL;
    const WorkspaceListing *begun = claim->workspace[0] ? catalog_workspace(catalog, claim->workspace) : now;
    if (!now || !begun || !text_equal(now->tenant, begun->tenant)) return;
    out->target = begun;
    out->route = named->port;
}

static bool opens(const TokenListing *token, const struct claim *claim) {
    if (!token->route[0] || claim->route[0]) return !token->route[0] || text_equal(token->route, claim->route);
    char label[sizeof "4294967295-" + ID_CHARS];
    (void)snprintf(label, sizeof label, "%u-%s", claim->port, claim->workspace);
    return text_equal(token->route, label);
}

static int ask_for_token(const struct claim *claim, struct err *err) {
    if (claim->route[0])
        return err_set(err, ERR_UNAUTHENTICATED, 0,
                       "this route is private; open it with a share link, or add the header \"Authorization: Bearer "
                       "$BOTHY_TOKEN\"");
    /* This tells a stranger only that an id that they already have, and could not have guessed, is in use. */
    return err_set(err, ERR_UNAUTHENTICATED, 0,
                   "there is no public route here; for a private one use a share link, `bothy open %s %u`, or the "
                   "header \"Authorization: Bearer $BOTHY_TOKEN\"",
                   claim->workspace, claim->port);
}

static int no_such_route(const struct claim *claim, struct err *err) {
    if (!claim->port)
        return err_set(
            err, ERR_ROUTE_NOT_FOUND, 0,
            "there is no such route; check the address, or use the URL that `bothy expose NAME PORT` prints");
    return err_set(err, ERR_ROUTE_NOT_FOUND, 0,
                   "there is no such route; if the workspace is yours, make it with `bothy expose %s %u`",
                   claim->workspace, claim->port);
}

/* Who may not use a private route cannot tell it from a port that is not exposed, and another tenant cannot tell either
 * from a workspace that does not exist. */
static int decide_route(const struct catalog *catalog, const struct claim *claim, struct moment moment,
                        struct admission *out, struct err *err) {
    if (!claim->port && !claim->route[0]) return no_such_route(claim, err);
    find_route(catalog, claim, out);
    const TenantListing *owner = out->target ? catalog_tenant(catalog, out->target->tenant) : NULL;
    bool admitted = out->public = owner && out->route && out->route->public_;
    if (owner) out->tenant = owner->name;
    out->unknown = !admitted; /* It may have been made public a moment ago. */
    if (!admitted && claim->token_hash.text[0]) {
        if (authenticate(catalog, claim, moment, out, err) < 0 ||
            check_powers(out->token, SCOPE_PREVIEW, METHOD_NAME_PREVIEW, "a private route", err) < 0)
            return -1;
        /* A link names one replica, and its route leads to any. */
        admitted = owner && out->route && opens(out->token, claim) &&
                   (reaches(out->token, out->target) || (out->target->replica && out->token->route[0]));
    } else if (!admitted && owner) {
        return ask_for_token(claim, err);
    }
    if (!admitted) return no_such_route(claim, err);
    out->unknown = false;
    out->payer = owner;
    out->workspace = out->target;
    return check_active(owner, err);
}

int admission_decide(const struct catalog *catalog, const struct claim *claim, struct moment moment,
                     struct admission *out, struct err *err) {
    *out = (struct admission){ 0 };
    return (claim->method ? decide_call : decide_route)(catalog, claim, moment, out, err);
}
