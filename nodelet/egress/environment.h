/* What a workspace's secrets add to the environment of its commands. Pure. Everything borrows from the arguments, and a
 * charter may be NULL. */
#pragma once

#include "bothy/internal/v1/placement.pb-c.h"
#include "common/base/map.h"
#include "proto/egress/rule.h"

#define SECRET_PLACEHOLDER "bothy-secret-placeholder"

Bothy__Internal__V1__OpenSecret *charter_secret(const Bothy__Internal__V1__Charter *charter, const char *name);

/* Fills an empty map with the image's variables, then those of its secrets, then the workspace's own. */
void environment_fill(struct map *env, const struct map *image_env, const Bothy__Internal__V1__Placement *placement,
                      const Bothy__Internal__V1__Charter *charter);
/* The values that it exposes. Returns the count. */
size_t environment_exposed(const Bothy__Internal__V1__Placement *placement, const Bothy__Internal__V1__Charter *charter,
                           char *out[POLICY_SECRETS_MAX]);
