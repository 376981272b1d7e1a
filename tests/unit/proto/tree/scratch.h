/* A directory of the test's own, which is its working directory, and short ways to fill and inspect it. */
#pragma once

#include "proto/tree/reader.h"
#include "proto/tree/writer.h"
#include "tests/unit/unit.h"

#include <sys/stat.h>

/* As root these also give up root's power over permissions, which would hide mistakes. */
int scratch_enter(void **state);
int scratch_leave(void **state);
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

void make_file(const char *path, const char *content, mode_t mode);
void make_dir(const char *path);
void assert_file(const char *path, const char *content);
struct stat status_of(const char *path); /* Follows no link. */
mode_t mode_of(const char *path);
size_t entries_in(const char *path);

/* From a reader with its usual root straight into a writer. */
int copy_tree(const char *source, enum tree_placement placement, const char *destination, struct err *err);
