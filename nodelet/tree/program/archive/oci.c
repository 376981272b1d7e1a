#include "nodelet/tree/program/archive/oci.h"

#include "common/base/text.h"
#include "nodelet/tree/program/archive/format.h"

#define AUFS_OWN "/.wh..wh."

bool oci_adapt_entry(struct archive_entry *entry) {
    scoped(drop_mem) char *name = mem_printf(FORMAT_ROOT "/%s", archive_entry_pathname(entry));
    archive_entry_copy_pathname(entry, name);
    const char *target = archive_entry_hardlink(entry), *own = strstr(name, AUFS_OWN);
    scoped(drop_mem) char *rooted = target ? mem_printf(FORMAT_ROOT "/%s", target) : NULL;
    if (rooted) archive_entry_copy_hardlink(entry, rooted);
    /* A container has a /dev of its own, and can open no device elsewhere. Some tools write whiteouts as devices. */
    mode_t type = archive_entry_filetype(entry);
    if ((type == AE_IFCHR || type == AE_IFBLK) && !strstr(name, "/.wh.")) return false;
    return !own || text_equal(own + 1, FORMAT_OPAQUE);
}
