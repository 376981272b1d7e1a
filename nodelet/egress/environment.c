#include "nodelet/egress/environment.h"

#include "bothy/internal/v1/charter.pb-c.h"
#include "bothy/v1/types.pb-c.h"
#include "common/base/text.h"
#include "nodelet/container/container.h"

typedef Bothy__Internal__V1__OpenSecret OpenSecret;

OpenSecret *charter_secret(const Bothy__Internal__V1__Charter *charter, const char *name) {
    for (size_t i = 0; charter && i < charter->n_secrets; i++)
        if (charter->secrets[i]->secret && text_equal(charter->secrets[i]->secret->name, name))
            return charter->secrets[i];
    return NULL;
}

/* For the clients that bring a list of authorities of their own, and so would not trust the gateway's. */
static void point_at_authority(struct map *env) {
    map_put(env, "NODE_EXTRA_CA_CERTS", CONTAINER_AUTHORITY_FILE);
    map_put(env, "REQUESTS_CA_BUNDLE", CONTAINER_CERTIFICATES_DIR);
    map_put(env, "SSL_CERT_DIR", CONTAINER_CERTIFICATES_DIR);
}

void environment_fill(struct map *env, const struct map *image_env, const Bothy__Internal__V1__Placement *placement,
                      const Bothy__Internal__V1__Charter *charter) {
    const Bothy__V1__EgressPolicy *policy = placement->egress;
    MAP_FOREACH(variable, image_env) map_put(env, variable->key, variable->value);
    if (policy && policy->n_identity_hosts) point_at_authority(env);
    for (size_t i = 0; policy && i < policy->n_secrets; i++) {
        const OpenSecret *found = charter_secret(charter, policy->secrets[i]);
        if (found && !found->secret->exposed) point_at_authority(env);
        if (found) map_put(env, found->secret->env, found->secret->exposed ? found->value : SECRET_PLACEHOLDER);
    }
    for (size_t i = 0; i < placement->n_env; i++) map_put(env, placement->env[i]->key, placement->env[i]->value);
}

size_t environment_exposed(const Bothy__Internal__V1__Placement *placement, const Bothy__Internal__V1__Charter *charter,
                           char *out[POLICY_SECRETS_MAX]) {
    size_t count = 0;
    for (size_t i = 0; placement->egress && i < placement->egress->n_secrets && count < POLICY_SECRETS_MAX; i++) {
        const OpenSecret *found = charter_secret(charter, placement->egress->secrets[i]);
        if (found && found->secret->exposed) out[count++] = found->value;
    }
    return count;
}
