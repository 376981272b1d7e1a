/* Egress policies and the bounds above them: what may be asked for, and how a change applies. The gateway judges. */
#pragma once

#include "proto/egress/rule.h"
#include "scheduler/state/state.h"

/* The names under which a tenant's two bounds are stored. Any other is a project's. */
#define BOUND_OPERATOR ":operator"
#define BOUND_TENANT ":tenant"

#define POLICY_BYTES_MAX (32 * KIB) /* Of a policy or a bound. Each container's start sends them to the gateway. */
#define BYTES_PER_SECOND_MIN 1024
#define CONNECTIONS_MAX 65536

typedef Bothy__V1__EgressPolicy EgressPolicy;
typedef Bothy__V1__EgressBound EgressBound;
#define EGRESS_CHANGE(name) BOTHY__V1__EGRESS_CHANGE__EGRESS_CHANGE_##name

/* The policy that results, for message_free; or NULL. `old` and `given` may be NULL. */
EgressPolicy *egress_change(const EgressPolicy *old, const EgressPolicy *given, Bothy__V1__EgressChange change,
                            struct err *err);
/* Whether adding `wanted` would change nothing. Either may be NULL. */
bool egress_has(const EgressPolicy *policy, const EgressPolicy *wanted);
/* That the project has each secret that the policy names. */
int egress_check_secrets(const struct state *state, const Placement *placement, const EgressPolicy *policy,
                         struct err *err);

int egress_check_bound(const char *name, const EgressBound *bound, struct err *err);
void egress_set_bound(struct state *state, const char *tenant, const char *name,
                      const EgressBound *bound); /* Or NULL. */
/* These borrow from the state. */
EgressBound *egress_bound(const struct state *state, const char *tenant, const char *name);
size_t egress_bounds(const struct state *state, const char *tenant, const char *project, EgressBound *out[BOUNDS_MAX]);
