/* Routes: a workspace's automatic ones, and the chosen names and domains, which are unique in the cluster. A name stays
 * its tenant's when its route, its workspace or the tenant itself is deleted: browsers keep cookies and service workers
 * for a host, and other sites keep links to it. */
#pragma once

#include "scheduler/state/state.h"

#define ROUTE_NAMES_MAX 20000 /* For each tenant, those that lead nowhere included. */
#define DOMAIN_CHARS_MAX 190

/* What stands for a route in a host name or a share link: its name, or "<port>-<workspace id>". */
struct route_label {
    char text[DOMAIN_CHARS_MAX + 1];
};
struct route_label route_automatic_label(const struct workspace *workspace, uint32_t port);
/* Checks a name or a domain as people type it, and puts it in lower case. `workspace_domain` may have a port. */
int route_read_name(const char *typed, const char *workspace_domain, struct route_label *ret_name, struct err *err);
static inline bool route_is_domain(const char *name) { return strchr(name, '.'); }
int route_read_settings(const Bothy__V1__RouteServiceCreateRequest *request, PortListing *ret_port, struct err *err);

/* The workspace that a name leads to, or NULL. */
const struct workspace *route_target(const struct state *state, const StoredName *name);
/* By name, or else by port. */
int route_find(const struct state *state, const struct workspace *workspace, const char *name, uint32_t port,
               struct route_label *ret_label, struct err *err);

/* What DNS says of a domain. */
struct proofs {
    bool ours, holders; /* The caller's tenant has its record there; and so has the one that holds the domain now. */
};

/* Those that set return 1 if they have replaced other settings, or 0. `proofs` counts only for a domain that is not yet
 * the tenant's. */
int route_set_port(struct state *state, const struct workspace *workspace, const PortListing *port, struct err *err);
int route_set_name(struct state *state, const CallHeader *caller, const struct workspace *workspace, const char *name,
                   const PortListing *port, struct proofs proofs, struct err *err);
int route_delete_port(struct state *state, const struct workspace *workspace, uint32_t port, struct err *err);
int route_delete_every_port(struct state *state, const struct workspace *workspace, struct err *err);
int route_delete_name(struct state *state, const CallHeader *caller, const char *name, bool release, struct err *err);

/* An environment's route. One that led to a workspace goes on doing so until route_lead. */
int route_reserve(struct state *state, const CallHeader *caller, const Bothy__V1__Environment *environment,
                  struct err *err);
void route_lead(struct state *state, const Bothy__V1__Environment *environment, const Bothy__V1__Release *release);
void route_unreserve(struct state *state, const char *name);
