/* Secrets: what one may be. Their values are sealed before they get here; see scheduler/vault.h. No error repeats one.
 */
#pragma once

#include "bothy/v1/secret.pb-c.h"
#include "scheduler/state/state.h"

#define SECRETS_PER_PROJECT_MAX 100
#define SECRETS_PER_TENANT_MAX 2000
#define SECRET_VALUE_BYTES_MAX (8 * KIB)
#define SECRET_EXPOSED_BYTES_MIN 6 /* A shorter one could not be masked. */
#define SECRET_RULES_MAX 16
#define SECRET_RULES_BYTES_MAX (8 * KIB)

typedef Bothy__V1__Secret Secret;

const StoredSecret *secret_find(const struct state *state, const char *tenant, const char *project, const char *name,
                                struct err *err);
Secret *secret_describe(const StoredSecret *stored); /* For message_free. NULL if it is damaged, or not this one's. */

char *secret_default_env(const char *name); /* The caller frees it. */
/* Also that there is room for it, unless it is there. */
int secret_check(const struct state *state, const Secret *secret, const char *value, struct err *err);
