/* The rules about paths that the tree reader and writer share. Pure functions; the caller frees what they return. */
#pragma once

#include "common/base/err.h"

#include <stdbool.h>

/* How far a tree may reach beneath its root. */
#define TREE_DEPTH_MAX 256
#define TREE_PATH_BYTES_MAX 4095

/* With one slash between them. If either is empty, the other. */
char *tree_path_join(const char *head, const char *tail) __attribute__((returns_nonnull));
/* What follows the last slash. */
const char *tree_path_name(const char *path);
/* Whether it ends in a slash or in ".", as only a directory's can. */
bool tree_path_wants_directory(const char *path);
/* What follows `root` and its slash: "" for the root itself, NULL for a path that is not beneath it. */
const char *tree_path_beneath(const char *root, const char *path);
/* Drops empty and "." components, so "./" gives "". If `confined`, refuses an absolute path and any "..". */
char *tree_path_clean(const char *path, bool confined, struct err *err);

/* "cannot VERB PATH: cause", with the reason that fits errnum. Returns -1. */
void tree_path_fill_err(struct err *err, int errnum, const char *verb, const char *path);
#define tree_path_fail(...) (tree_path_fill_err(__VA_ARGS__), err_failed())
