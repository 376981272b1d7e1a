/* Tenants and projects: their lives, and what a quota admits. */
#pragma once

#include "scheduler/state/state.h"

#define PROJECTS_MAX 1000 /* For each tenant. */

/* The tenant that the request describes, made unless it is there. `spare_name` is used if it gives none. */
const Tenant *tenancy_create(struct state *state, const Bothy__V1__TenantServiceCreateRequest *request,
                             const char *spare_name, int64_t now_us, bool *ret_created, struct err *err);
const Tenant *tenancy_set_quota(struct state *state, const Tenant *tenant, const Bothy__V1__Quota *quota);
const Tenant *tenancy_suspend(struct state *state, const Tenant *tenant, const char *message, bool over_budget);
const Tenant *tenancy_resume(struct state *state, const Tenant *tenant);
void tenancy_delete(struct state *state, const Tenant *tenant);

Bothy__V1__Quota tenancy_used(const struct state *state, const char *tenant);
/* Whether the tenant may have so many more workspaces or sandboxes like the completed draft, and so many new caches.
 * If so, they count against its rate of creates, and the draft's project is made if it is new. */
int tenancy_admit(struct state *state, const Placement *draft, uint32_t count, uint32_t cache_count,
                  uint64_t monotonic_us, struct err *err);
/* Whether it may have so many more volumes, of that size each. */
int tenancy_admit_volumes(struct state *state, const char *tenant, uint32_t count, uint64_t size_bytes,
                          struct err *err);
int tenancy_admit_bytes(const struct state *state, const char *tenant, uint64_t size_bytes,
                        struct err *err); /* Of blobs. */
/* Whether a workspace may have these limits instead of its own. One that only shrinks always may. */
int tenancy_admit_resize(const struct state *state, const Placement *placement, const Bothy__V1__Resources *resources,
                         struct err *err);

const Project *tenancy_ensure_project(struct state *state, const char *tenant, const char *name, int64_t now_us,
                                      struct err *err);
int tenancy_delete_project(struct state *state, const char *tenant, const char *name, struct err *err);
