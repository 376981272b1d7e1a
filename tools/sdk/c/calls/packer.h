/* A directory here as a tar file, a part at a time. It is in order of name, with no times or owners, so that the same
 * files give the same bytes on any machine. Its calls block. */
#pragma once

#include "common/base/map.h"
#include "proto/tree/pattern.h"

#define PACKER_FILES_MAX 1000000

struct packer {
    int dir_fd, file_fd;
    struct map paths;
    const struct map_entry *at; /* The last that was begun. */
    uint64_t size_bytes, left_bytes;
    bool ended;
};

/* `dockerfile` is as for bothy_blob_pack. Close it after a failure too. */
int packer_open(struct packer *packer, const char *directory, const char *dockerfile, struct err *err);
int packer_next(struct packer *packer, struct buf *out, struct err *err); /* Appends some, unless it has ended. */
void packer_close(struct packer *packer);
