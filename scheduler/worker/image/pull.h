/* An OCI image, from a registry or an archive into the store. Every part is checked against its digest. */
#pragma once

#include "scheduler/worker/image/image.h"
#include "scheduler/worker/read/oci.h"

/* As a step. `platform` may be "". */
int pull_image(struct job *job, const char *reference, const char *name, const char *platform, struct image *ret_image,
               struct err *err);

/* Where an image's parts come from. */
struct supply {
    struct job *job;
    size_t step_index;
    const char *platform;
    /* It may use the spool. `is_manifest` holds for an index too. */
    int (*get)(void *ctx, const struct descriptor *part, bool is_manifest, struct spool *spool,
               struct content *ret_content, struct err *err);
    void *ctx;
};
/* From a manifest or an index. */
int pull_from(const struct supply *supply, const json_t *top, struct naming naming, struct image *ret_image,
              struct err *err);
/* From its config, and layers that are stored. */
int pull_finish(const struct supply *supply, const json_t *config, Layer **layers, size_t count, struct naming naming,
                struct image *ret_image, struct err *err);
