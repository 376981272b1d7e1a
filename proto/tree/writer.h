/* Tree writer: makes files, directories and links from File messages, in constant memory.
 * A file appears whole or not at all, and replaces any of its name. Missing parents are made. A directory that is
 * already there keeps its own mode.
 * Given a destination, the sender need not be trusted: nothing lands outside it, whether by an absolute path, by ".."
 * or through a symbolic link beneath it.
 * Owns: copies of its options. Borrows: dir_fd, until it is freed. Its calls block. It has no global state. */
#pragma once

#include "proto/tree/entry.h"
#include "proto/tree/flush.h"

enum tree_placement {
    TREE_OWN_PATHS, /* No destination: each File goes to its own path, wherever that leads. For a trusted sender. */
    TREE_LIKE_CP,   /* Inside the destination, if that is a directory or ends in a slash; else as TREE_EXACT. */
    TREE_EXACT,     /* The tree's root becomes the destination, or is merged into it if both are directories. */
    TREE_INSIDE,    /* The tree has no root: its paths start in the destination, which is a directory. */
};

struct tree_writer_options {
    enum tree_placement placement;
    const char *destination; /* The kernel's bytes. */
    /* API text: the path that the tree's root must have, such as a declared output's, or tree_root_name of what was
     * asked for. Files that are not at or beneath it are refused. NULL lets the sender choose the names. */
    const char *root;
    bool keep_setid;     /* Otherwise the setuid and setgid bits are dropped. */
    bool refuse_devices; /* Otherwise a device or pipe that the caller names is written to, which can block. */
    struct flush_policy flush;
};

struct tree_writer;

/* Relative paths start at dir_fd, which may be AT_FDCWD. Touches nothing before the first File. */
struct tree_writer *tree_writer_new(int dir_fd, const struct tree_writer_options *options);
/* After a failure the writer can only be freed. */
int tree_writer_add(struct tree_writer *writer, const Bothy__V1__File *file, struct err *err);

/* The same in steps, for entries that come from elsewhere than messages. Only a regular file has content. */
int tree_writer_begin(struct tree_writer *writer, const struct tree_entry *entry, struct err *err);
int tree_writer_write(struct tree_writer *writer, struct slice content, struct err *err);
/* Leaves a hole from the end of the file up to that size, unless it is as long already. */
int tree_writer_extend(struct tree_writer *writer, uint64_t size_bytes, struct err *err);
int tree_writer_end(struct tree_writer *writer, struct err *err);

/* Gives the directories their modes and times, and commits if the options ask. Fails if a file lacks its last part. */
int tree_writer_finish(struct tree_writer *writer, struct err *err);
struct tree_totals tree_writer_totals(const struct tree_writer *writer);
/* Removes an unfinished file. Accepts NULL. */
void tree_writer_free(struct tree_writer *writer);
void drop_tree_writer(struct tree_writer **writer); /* For scoped(). */
