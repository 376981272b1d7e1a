#include "proto/tree/twins.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define ENTRY_BYTES 128 /* About what the map and malloc take for one, beside its path. */

struct twin {
    nlink_t names_left;
    char path[];
};

char *twins_meet(struct twins *twins, const struct stat *status, const char *path) {
    if (status->st_nlink < 2) return NULL;
    /* With its time, so that a file which changed meanwhile, or a new one with the same number, is taken afresh. */
    char key[80];
    (void)snprintf(key, sizeof key, "%jx.%jx.%jx.%lx", (uintmax_t)status->st_ino, (uintmax_t)status->st_dev,
                   (uintmax_t)status->st_mtim.tv_sec, (unsigned long)status->st_mtim.tv_nsec);
    struct twin *twin = map_get(&twins->waiting, key);
    if (twin) {
        char *first = mem_strdup(twin->path);
        if (--twin->names_left == 0) {
            twins->bytes -= ENTRY_BYTES + strlen(first);
            free(map_remove(&twins->waiting, key));
        }
        return first;
    }
    size_t len = strlen(path);
    if (twins->bytes + ENTRY_BYTES + len > TWINS_BYTES_MAX) return NULL;
    twin = mem_alloc(1, sizeof *twin + len + 1);
    twin->names_left = status->st_nlink - 1;
    memcpy(twin->path, path, len + 1);
    twins->bytes += ENTRY_BYTES + len;
    (void)map_put(&twins->waiting, key, twin);
    return NULL;
}

void twins_free(struct twins *twins) {
    map_clear(&twins->waiting, free);
    twins->bytes = 0;
}
