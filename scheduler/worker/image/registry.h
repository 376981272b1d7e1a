/* A client of one repository in an OCI registry. Each address that it dials, after a redirect or for a token too, is
 * judged as the gateway would judge it for a sandbox of the job's project that may reach the internet. */
#pragma once

#include "proto/wire/reference.h"
#include "scheduler/worker/job.h"

struct registry;
struct registry *registry_open(struct job *job, const struct reference *reference, struct err *err);
void registry_close(struct registry **registry); /* Fits scoped(). */

/* `kind` is "manifests" or "blobs". What the spool had is discarded. The caller checks the digest. */
int registry_get(struct registry *registry, const char *kind, const char *name, uint64_t bytes_max, struct spool *spool,
                 struct content *ret_content, struct err *err);
const char *registry_claimed_digest(const struct registry *registry); /* By the last answer's header; or "". */
