/* Projects' images: manifests, which are known by their digests, and the names that lead to them. */
#pragma once

#include "common/digest/digest.h"
#include "proto/wire/reference.h"
#include "scheduler/state/state.h"

#define IMAGE_NAMES_MAX 1000 /* For each tenant, as is the next. */
#define MANIFESTS_MAX 20000
#define MANIFEST_BYTES_MAX (64 * KIB)

typedef Bothy__Internal__V1__Manifest Manifest;

/* The digest that the name has in that project, or the digest that it is; or "" if it may be one of the cluster's
 * names, which each node reads for itself. It borrows from the state or the name. */
const char *image_pin(const struct state *state, const char *tenant, const char *project, const char *name);
const StoredTag *image_find_tag(const struct state *state, const char *tenant, const char *project, const char *name);

/* These two are for message_free, or NULL. The second finds the cluster's too, as a manifest with no layers. */
Manifest *image_own_manifest(const struct state *state, const char *tenant, const char *project, const char *digest);
Manifest *image_find(const struct state *state, const char *tenant, const char *project, const char *name,
                     struct digest *ret_digest, struct err *err);

int image_add(struct state *state, const char *tenant, const char *project, const Manifest *manifest, int64_t now_us,
              struct digest *ret_digest, struct err *err);
int image_read_name(const char *typed, struct reference_text *ret_name, struct err *err); /* For a new one. */
/* `tag` has all but its tenant and name. */
const StoredTag *image_set_name(struct state *state, const char *tenant, const char *project, const char *name,
                                StoredTag tag, struct err *err);
void image_remove_name(struct state *state, const StoredTag *tag);
