/* One file, directory or link of a tree in the kernel's terms, and how a File message says the same. */
#pragma once

#include "bothy/v1/types.pb-c.h"
#include "common/base/err.h"
#include "proto/tree/draft.h"

#define FILE_TYPE(name) BOTHY__V1__FILE_TYPE__FILE_TYPE_##name

struct tree_totals {
    uint64_t file_count; /* Files, directories and links. */
    uint64_t content_bytes;
};

struct tree_entry {
    const char *path;         /* The kernel's bytes, as is `link_target`. */
    Bothy__V1__FileType type; /* Never UNSPECIFIED or OTHER. */
    const char *link_target;
    struct draft_attributes attributes;
    bool large; /* Its content comes in several parts. */
};

/* Whether the first File of an entry makes sense. */
int tree_file_check(const Bothy__V1__File *file, struct err *err);
/* Its mode and time, or the defaults. */
struct draft_attributes tree_file_attributes(const Bothy__V1__File *file);
/* The nearest that a Timestamp can come. */
Google__Protobuf__Timestamp tree_timestamp(struct timespec time);
Bothy__V1__FileType tree_file_type(mode_t mode);
