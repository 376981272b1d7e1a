#include "scheduler/state/route.h"

#include "proto/wire/caller.h"
#include "scheduler/state/access.h"
#include "scheduler/state/lifecycle.h"

#include <stdio.h>

#define LABEL_CHARS_MAX 63
#define DIGITS "0123456789"

/* ---- Names ---- */

struct route_label route_automatic_label(const struct workspace *workspace, uint32_t port) {
    struct route_label label;
    const char *id = workspace->stored->placement->id;
    (void)(port ? snprintf(label.text, sizeof label.text, "%u-%s", port, id)
                : snprintf(label.text, sizeof label.text, "PORT-%s", id));
    return label;
}

static bool is_host_name(const char *name) {
    for (;; name++) {
        size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyz-" DIGITS);
        if (len == 0 || len > LABEL_CHARS_MAX || name[0] == '-' || name[len - 1] == '-') return false;
        name += len;
        if (*name != '.') return !*name;
    }
}

static int check_chosen(const char *name, struct err *err) {
    static const char *const reserved[] = { "api", "console", "www" };
    size_t digits = strspn(name, DIGITS);
    if (digits && name[digits] == '-')
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "\"%s\" has the form of an automatic route; start the name with a letter", name);
    /* A browser shows these as other letters, which can pass for another's name. */
    bool is_reserved = text_after(name, "xn--");
    for (size_t i = 0; i < COUNT_OF(reserved); i++) is_reserved |= text_equal(name, reserved[i]);
    return is_reserved ? err_set(err, ERR_INVALID_ARGUMENT, 0, "the name \"%s\" is reserved; choose another", name) : 0;
}

static int check_domain(const char *name, const char *workspace_domain, struct err *err) {
    const char *last = strrchr(name, '.') + 1;
    if (!last[strspn(last, DIGITS)])
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "\"%s\" is an address; give a domain", name);
    size_t len = strlen(name), ours_len = strcspn(workspace_domain, ":");
    if (len >= ours_len && strncasecmp(name + len - ours_len, workspace_domain, ours_len) == 0 &&
        (len == ours_len || name[len - ours_len - 1] == '.'))
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "\"%s\" is in the cluster's own domain; give only the part before it, with no dot", name);
    return 0;
}

int route_read_name(const char *typed, const char *workspace_domain, struct route_label *ret_name, struct err *err) {
    size_t len = strlen(typed);
    char *name = ret_name->text;
    text_copy(ret_name->text, typed);
    text_lower(name);
    if (len > 1 && len <= DOMAIN_CHARS_MAX && name[len - 1] == '.') name[len - 1] = '\0';
    if (len > DOMAIN_CHARS_MAX || !is_host_name(name))
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "\"%.80s\" cannot name a route; use up to %d letters a to z, digits and inner hyphens, like "
                       "my-app, or a domain of up to %d, like app.example.com, without https:// or a port",
                       typed, LABEL_CHARS_MAX, DOMAIN_CHARS_MAX);
    return route_is_domain(name) ? check_domain(name, workspace_domain, err) : check_chosen(name, err);
}

static int check_port(uint32_t port, struct err *err) {
    if (port >= 1 && port <= UINT16_MAX) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "%u is not a port; give one from 1 to 65535", port);
}

int route_read_settings(const Bothy__V1__RouteServiceCreateRequest *request, PortListing *ret_port, struct err *err) {
    if (!protobuf_c_enum_descriptor_get_value(&bothy__v1__host_header__descriptor, (int)request->host_header) ||
        !protobuf_c_enum_descriptor_get_value(&bothy__v1__app_protocol__descriptor, (int)request->protocol))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "this cluster does not know that `host_header` or `protocol`");
    *ret_port = (PortListing)BOTHY__INTERNAL__V1__PORT_LISTING__INIT;
    ret_port->port = request->port;
    ret_port->public_ = request->public_;
    ret_port->host_header = request->host_header ?: BOTHY__V1__HOST_HEADER__HOST_HEADER_LOCAL;
    ret_port->protocol = request->protocol ?: BOTHY__V1__APP_PROTOCOL__APP_PROTOCOL_AUTO;
    if (!request->every_port) return check_port(request->port, err);
    if (!request->port && !request->name[0]) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "a route for every port has no port or name; leave those out");
}

/* ---- Finding ---- */

const struct workspace *route_target(const struct state *state, const StoredName *name) {
    const struct workspace *workspace = name && name->port ? state_workspace(state, name->workspace_id) : NULL;
    return workspace && !workspace->stored->deleting ? workspace : NULL;
}

static const PortListing *find_port(const StoredWorkspace *stored, uint32_t port) {
    for (size_t i = 0; i < stored->n_ports; i++)
        if (stored->ports[i]->port == port) return stored->ports[i];
    return NULL;
}

int route_find(const struct state *state, const struct workspace *workspace, const char *name, uint32_t port,
               struct route_label *ret_label, struct err *err) {
    const char *workspace_name = workspace->stored->placement->name;
    if (name[0]) {
        text_copy(ret_label->text, name);
        if (route_target(state, state_get(state, KIND_NAME, name)) == workspace) return 0;
        return err_set(err, ERR_ROUTE_NOT_FOUND, 0, "no route \"%s\" leads to %s; `bothy get %s` lists those that do",
                       name, workspace_name, workspace_name);
    }
    *ret_label = route_automatic_label(workspace, port);
    if (check_port(port, err) < 0) return -1;
    if (find_port(workspace->stored, port)) return 0;
    return err_set(err, ERR_ROUTE_NOT_FOUND, 0, "port %u of %s is not exposed; `bothy get %s` lists those that are",
                   port, workspace_name, workspace_name);
}

/* ---- Changing ---- */

static void announce(struct state *state, const struct workspace *workspace, const char *name, const PortListing *port,
                     bool made) {
    Event event = lifecycle_event(workspace->stored->placement, made ? "route.created" : "route.deleted");
    event.port = port->port;
    event.route = (char *)name;
    event.reason = !made ? "" : port->public_ ? "PUBLIC" : "PRIVATE";
    state_emit(state, event);
}

static bool opens(const Token *token, const void *label) { return text_equal(token->route, label); }

/* Stores the workspace with that port's route replaced by `with`, which may be NULL. */
static void replace_port(struct state *state, const StoredWorkspace *old, uint32_t port, const PortListing *with) {
    PortListing *ports[PORTS_MAX + 1];
    size_t count = 0, i = 0;
    while (i < old->n_ports && old->ports[i]->port < port) ports[count++] = old->ports[i++];
    if (with) ports[count++] = (PortListing *)with;
    for (i += i < old->n_ports && old->ports[i]->port == port; i < old->n_ports; i++) ports[count++] = old->ports[i];
    StoredWorkspace stored = *old;
    stored.n_ports = count;
    stored.ports = ports;
    state_put(state, KIND_WORKSPACE, &stored);
}

int route_set_port(struct state *state, const struct workspace *workspace, const PortListing *port, struct err *err) {
    const PortListing *old = find_port(workspace->stored, port->port);
    if (old && message_equal(old, port)) return 0;
    if (!old && workspace->stored->n_ports >= PORTS_MAX)
        return err_set(err, ERR_RESOURCE_EXHAUSTED, 0, "a workspace can expose %d ports; withdraw one first",
                       PORTS_MAX);
    bool replaces = old;
    announce(state, workspace, "", port, true);
    replace_port(state, workspace->stored, port->port, port);
    return replaces;
}

int route_delete_port(struct state *state, const struct workspace *workspace, uint32_t port, struct err *err) {
    struct route_label label;
    if (route_find(state, workspace, "", port, &label, err) < 0) return -1;
    announce(state, workspace, "", find_port(workspace->stored, port), false);
    access_revoke_all(state, workspace->stored->placement->tenant, opens, label.text);
    replace_port(state, workspace->stored, port, NULL);
    return 0;
}

int route_delete_every_port(struct state *state, const struct workspace *workspace, struct err *err) {
    const PortListing *every = find_port(workspace->stored, 0);
    if (!every)
        return err_set(err, ERR_ROUTE_NOT_FOUND, 0,
                       "%s has no route for every port; `bothy routes` lists those that it has",
                       workspace->stored->placement->name);
    announce(state, workspace, "", every, false);
    replace_port(state, workspace->stored, 0, NULL);
    return 0;
}

static bool reaches(const CallHeader *caller, const StoredName *name) {
    return caller_reaches(caller, name->tenant, name->project, name->workspace_id);
}

static int check_free(const StoredName *held, struct err *err) {
    if (!held->environment[0]) return 0;
    return err_set(err, ERR_FAILED_PRECONDITION, 0,
                   "\"%s\" is the route of the environment %s, and only its releases move it", held->name,
                   held->environment);
}

static int check_claim(struct state *state, const CallHeader *caller, const char *name, const StoredName *held,
                       struct proofs proofs, struct err *err) {
    bool is_ours = held && text_equal(held->tenant, caller->tenant);
    if (is_ours && reaches(caller, held)) return check_free(held, err);
    if (is_ours)
        return err_set(err, ERR_ALREADY_EXISTS, 0,
                       "the name \"%s\" is that of a workspace beyond this token's reach; choose another", name);
    if (held && !route_is_domain(name))
        return err_set(err, ERR_ALREADY_EXISTS, 0, "the name \"%s\" is taken; choose another", name);
    if (route_is_domain(name) && !proofs.ours)
        return err_set(err, ERR_DOMAIN_NOT_PROVED, 0, "DNS does not show that %s is yours", name);
    if (held && proofs.holders)
        return err_set(err, ERR_ALREADY_EXISTS, 0,
                       "another tenant has %s, and its proof is still in DNS; remove that TXT record first", name);
    if (state_account(state, caller->tenant)->counts[KIND_NAME] < ROUTE_NAMES_MAX) return 0;
    return err_set(err, ERR_RESOURCE_EXHAUSTED, 0,
                   "a tenant keeps at most %d names; give one up with `bothy unexpose --name NAME --release`",
                   ROUTE_NAMES_MAX);
}

/* Its links go too, or they would open again when it came back. */
static void withdraw(struct state *state, const StoredName *name) {
    const struct workspace *workspace = route_target(state, name);
    if (workspace) announce(state, workspace, name->name, name->port, false);
    access_revoke_all(state, name->tenant, opens, name->name);
}

int route_set_name(struct state *state, const CallHeader *caller, const struct workspace *workspace, const char *name,
                   const PortListing *port, struct proofs proofs, struct err *err) {
    const StoredName *held = state_get(state, KIND_NAME, name);
    if (check_claim(state, caller, name, held, proofs, err) < 0) return -1;
    const Placement *placement = workspace->stored->placement;
    StoredName stored = BOTHY__INTERNAL__V1__STORED_NAME__INIT;
    stored.name = (char *)name;
    stored.tenant = placement->tenant;
    stored.project = placement->project;
    stored.workspace_id = placement->id;
    stored.port = (PortListing *)port;
    if (held && message_equal(held, &stored)) return 0;
    bool replaces = route_target(state, held);
    if (held && !text_equal(held->workspace_id, placement->id)) withdraw(state, held);
    announce(state, workspace, name, port, true);
    state_put(state, KIND_NAME, &stored);
    return replaces;
}

int route_delete_name(struct state *state, const CallHeader *caller, const char *name, bool release, struct err *err) {
    const StoredName *held = state_get(state, KIND_NAME, name);
    if (!held || !reaches(caller, held) || (!release && !route_target(state, held)))
        return err_set(err, ERR_ROUTE_NOT_FOUND, 0, "there is no route \"%s\"; `bothy routes` lists yours", name);
    if (check_free(held, err) < 0) return -1;
    withdraw(state, held);
    StoredName kept = *held;
    kept.port = NULL;
    release ? state_remove(state, KIND_NAME, held) : (void)state_put(state, KIND_NAME, &kept);
    return 0;
}

/* ---- Environments' ---- */

int route_reserve(struct state *state, const CallHeader *caller, const Bothy__V1__Environment *environment,
                  struct err *err) {
    const char *name = environment->route;
    const StoredName *held = state_get(state, KIND_NAME, name);
    if (check_claim(state, caller, name, held, (struct proofs){ 0 }, err) < 0) {
        if (err->reason != ERR_DOMAIN_NOT_PROVED) return -1;
        return err_set(err, err->reason, 0, "%s is not the tenant's yet; claim it first, with `bothy expose --name`",
                       name);
    }
    StoredName stored = held ? *held : (StoredName)BOTHY__INTERNAL__V1__STORED_NAME__INIT;
    stored.name = (char *)name;
    stored.tenant = caller->tenant;
    stored.project = environment->project;
    stored.environment = environment->name;
    state_put(state, KIND_NAME, &stored);
    return 0;
}

void route_lead(struct state *state, const Bothy__V1__Environment *environment, const Bothy__V1__Release *release) {
    const StoredName *held = state_get(state, KIND_NAME, environment->route);
    if (!held || !release->n_replicas) return;
    PortListing port = BOTHY__INTERNAL__V1__PORT_LISTING__INIT;
    port.port = release->app->port;
    port.public_ = environment->visibility == BOTHY__V1__VISIBILITY__VISIBILITY_PUBLIC;
    port.host_header = BOTHY__V1__HOST_HEADER__HOST_HEADER_PUBLIC;
    port.protocol = BOTHY__V1__APP_PROTOCOL__APP_PROTOCOL_AUTO;
    StoredName stored = *held;
    stored.workspace_id = release->replicas[0];
    stored.n_replicas = release->n_replicas;
    stored.replicas = release->replicas;
    stored.port = &port;
    state_put(state, KIND_NAME, &stored);
}

void route_unreserve(struct state *state, const char *name) {
    const StoredName *held = state_get(state, KIND_NAME, name);
    if (!held) return;
    withdraw(state, held);
    StoredName kept = *held;
    kept.environment = "";
    kept.n_replicas = 0;
    kept.port = NULL;
    state_put(state, KIND_NAME, &kept);
}
