/* Putting a tree into the store, and making it again from there. docs/store.md describes the format. */
#pragma once

#include "nodelet/tree/program/archive/unpack.h"
#include "nodelet/tree/program/stock/memo.h"

/* The store as these see it. Every call blocks. */
struct depot {
    int (*put)(void *ctx, const struct pack_id *id, struct slice pack, struct err *err);
    /* The bytes, which are fewer at the pack's end, last until the next call. */
    int (*get)(void *ctx, const struct pack_id *id, uint32_t offset, uint32_t length, struct slice *ret_bytes,
               struct err *err);
    struct sink memo; /* For the next time. */
    void *ctx;
};

/* A write moves a file's times as it begins. So those of a file that changed this soon before the copy was taken may be
 * the same in the next copy, with other bytes. */
#define STOCK_RACY_S 30

/* The disk must not change meanwhile. It adds to the memo. *ret_tree holds a TreeManifest. */
int stock_store(const struct tree_job *job, int disk_fd, struct memo *memo, const struct depot *depot,
                struct chunk *ret_tree, struct err *err);
/* Onto an empty disk. Every chunk is checked: ERR_DATA_LOSS. */
int stock_fetch(const struct tree_job *job, int disk_fd, const struct stack *image, const struct chunk *tree,
                const struct depot *depot, struct err *err);
