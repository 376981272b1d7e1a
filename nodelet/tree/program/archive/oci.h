/* A layer of an OCI image is unpacked as an archive of ours is, once its entries have been put in our terms. As in
 * Docker, a name may start with a slash, a later entry replaces an earlier, and the tar file needs no end. No I/O. */
#pragma once

#include <archive_entry.h>
#include <stdbool.h>

#define LAYER_ENTRIES_MAX 2000000

/* False if the entry is to be left out. */
bool oci_adapt_entry(struct archive_entry *entry);
