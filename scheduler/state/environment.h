/* Environments: their settings, and who may change them. */
#pragma once

#include "scheduler/state/state.h"

#define ENVIRONMENTS_MAX 200 /* For each tenant. */
#define REPLICAS_MAX 32
#define APPROVALS_MAX 16
#define ENVIRONMENT_BYTES_MAX (32 * KIB)

typedef Bothy__V1__Environment Environment;

const Environment *environment_get(const struct state *state, const char *tenant, const char *project,
                                   const char *name);
const Environment *environment_find(const struct state *state, const char *tenant, const char *project,
                                    const char *name, struct err *err);
/* The request's project has been filled in, and its route is as route_read_name gives it. */
const Environment *environment_set(struct state *state, const CallHeader *caller,
                                   const Bothy__V1__EnvironmentServiceSetRequest *request, int64_t now_us,
                                   struct err *err);
const Environment *environment_put(struct state *state, const char *tenant, Environment environment);
int environment_delete(struct state *state, const CallHeader *caller, const Environment *environment, int64_t now_us,
                       struct err *err);
