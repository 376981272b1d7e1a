/* The proof that a domain is a tenant's: a TXT record that only the domain's owner can publish. */
#pragma once

#include "scheduler/scheduler.h"
#include "scheduler/state/route.h"

#define PROOF_PREFIX "_bothy."
#define PROOF_LOOKUPS_MAX 32
#define PROOF_LOOKUPS_PER_TENANT_MAX 2

/* The record's value. It is no secret, and differs between tenants and between clusters. */
struct proof_value {
    char text[64];
};
struct proof_value proof_value(const struct scheduler *scheduler, const char *tenant);

int proof_check_resolver(const char *setting, struct err *err);

/* `err` is NULL if DNS has answered. */
typedef void proof_fn(struct scheduler *scheduler, struct call *call, const void *request, struct proofs proofs,
                      const struct err *err);
/* Looks for the caller's tenant's record, and for that of whoever holds the domain then. `done` runs once, maybe at
 * once, and gets the call back. */
void proof_look_up(struct scheduler *scheduler, struct call *call, const void *request, const char *domain,
                   proof_fn *done);
void proofs_await(struct scheduler *scheduler); /* Turns the loop until no look-up is left. */
