/* The JSON of OCI's and Docker's images, and a registry's challenge. Pure. */
#pragma once

#include "bothy/v1/image.pb-c.h"
#include "common/base/map.h"
#include "scheduler/worker/read/texts.h"

#include <jansson.h>

#define OCI_JSON_BYTES_MAX (4 * MIB)

/* It borrows from the JSON. */
struct descriptor {
    const char *media_type, *digest;
    uint64_t size_bytes;
};

json_t *oci_parse(struct slice text, const char *what, struct err *err); /* The caller owns it. */
int oci_read_descriptor(const json_t *json, struct descriptor *ret_descriptor, struct err *err);

const char *oci_own_platform(void); /* "linux/amd64" */
static inline bool oci_is_index(const json_t *json) { return json_object_get(json, "manifests"); }
/* The entry for that platform; failing that, the only one, if it names none. */
const json_t *oci_choose(const json_t *index, const char *platform, struct err *err);
/* That it is of a container's image, with layers of kinds that a node can unpack. */
int oci_check_manifest(const json_t *manifest, struct err *err);
int oci_check_platform(const json_t *config, const char *platform, struct err *err);

/* An image's config, as it is put together. */
struct draft_config {
    struct texts env, entrypoint, cmd, shell;
    struct map ports, labels; /* The first has no values. */
    const char *user, *workdir;
};
/* These borrow from the JSON or the message, and put the rest into the pool. */
int oci_read_config(struct pool *pool, const json_t *json, struct draft_config *ret_draft, struct err *err);
struct draft_config draft_config_of(struct pool *pool, const Bothy__V1__ImageConfig *config);
Bothy__V1__ImageConfig *draft_config_finish(struct pool *pool, const struct draft_config *draft);
void draft_config_free(struct draft_config *draft); /* Fits scoped(). */
/* `path` from `directory`, absolute and with no "." or "..". It is in the pool. */
const char *oci_join_path(struct pool *pool, const char *directory, const char *path);

/* A parameter of a WWW-Authenticate header, for free(); or NULL. */
char *oci_challenge_parameter(const char *challenge, const char *name);
