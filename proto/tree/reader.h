/* Tree reader: walks a file or a directory into File messages, parents first, in constant memory.
 * Owns: one descriptor for each level that it is in. Its calls block. It has no global state. */
#pragma once

#include "common/base/mem.h"
#include "proto/tree/entry.h"

/* No File from a reader has more content. */
#define TREE_PART_BYTES (256 * KIB)

struct tree_reader;

/* `path` is the kernel's bytes, from dir_fd (which may be AT_FDCWD). A symbolic link there is followed; those beneath
 * it are read as links, and sockets, pipes and devices beneath it are left out. A file's second name is a hard link.
 * `root` is API text: the first File's path, to which the others add "/" and their own. NULL: tree_root_name. */
int tree_reader_open(int dir_fd, const char *path, const char *root, struct tree_reader **ret_reader, struct err *err);
/* 1 with a File that is valid until the next call, 0 at the end, or -1. */
int tree_reader_next(struct tree_reader *reader, const Bothy__V1__File **ret_file, struct err *err);
/* What the kernel said of the file that the last File is, or is a part of. */
const struct stat *tree_reader_status(const struct tree_reader *reader);
struct tree_totals tree_reader_totals(const struct tree_reader *reader); /* So far. */
void tree_reader_free(struct tree_reader *reader);                       /* Accepts NULL. */
void drop_tree_reader(struct tree_reader **reader);                      /* For scoped(). */

/* The totals that a reader of that path would reach, if nothing changed. It reads no content. */
int tree_measure(int dir_fd, const char *path, struct tree_totals *ret_totals, struct err *err);

/* What a download of `path` calls its root: the last component, or "." for "/", "." and "..", whose contents `cp -r`
 * puts straight into the destination. The caller frees it. */
char *tree_root_name(const char *path);
