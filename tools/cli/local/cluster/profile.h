/* The profile that `up` saves for the person who ran it. Beside it lies a copy of the CA, which they may be unable to
 * read where the cluster keeps it. The copy is named after its contents, and so says whose the profile is. */
#pragma once

#include "tools/cli/local/cluster/cluster.h"

/* A profile that holds other credentials is moved aside, with a note on stderr. Returns the path; the caller frees it.
 */
char *profile_save(const struct cluster_settings *settings, struct err *err);
/* Removes the person's profile if it is this cluster's. */
void profile_forget(void);
