/* The tree writer, given a destination and a sender that is not trusted: nothing may land outside.
 * Input: a line of words that choose the options, then a FileServiceDownloadResponse. */
#include "proto/tree/writer.h"
#include "tests/fuzz/support/box.h"
#include "tests/fuzz/support/schema.h"

#include <limits.h>

static int write_tree(const char *words, const Bothy__V1__FileServiceDownloadResponse *tree, struct err *err) {
    struct tree_writer_options options = { .placement = strstr(words, "cp") ? TREE_LIKE_CP : TREE_EXACT,
                                           .destination = strstr(words, "slash") ? "home/to/" : "home/to",
                                           .root = strstr(words, "named") ? "out" : NULL,
                                           .flush.durable = strstr(words, "cp") };
    struct tree_writer *writer = tree_writer_new(box_open(strstr(words, "exists")), &options);
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < tree->n_files; i++) rc = tree_writer_add(writer, tree->files[i], err);
    if (rc == 0) rc = tree_writer_finish(writer, err);
    tree_writer_free(writer);
    return rc;
}

void fuzz(struct slice input) {
    scoped(drop_mem) char *words = take_line(&input);
    scoped(drop_message) void *tree = unpack_or_null(method_response(method_get(METHOD_FILE_DOWNLOAD)), input);
    if (!tree || input.len > PATH_MAX / 2) return; /* The box's walk needs whole paths. */
    struct err err;
    if (!succeeded(write_tree(words, tree, &err), &err)) require(err.reason != ERR_FILE_ACCESS_DENIED);
    box_check();
}
