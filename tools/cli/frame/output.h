/* What the CLI prints. Results go to stdout, with stdio; notes and errors go to stderr. A failure to write stdout is
 * caught once, when the command ends. */
#pragma once

#include "common/base/err.h"

#include <bothy.h>
#include <jansson.h>

/* One line on stdout, or on stderr. Control characters in it are replaced, so the arguments may come from anywhere. */
void output_line(const char *fmt, ...) __attribute__((format(printf, 1, 2)));
void output_note(const char *fmt, ...) __attribute__((format(printf, 1, 2)));
void output_field(const char *name, const char *fmt, ...) __attribute__((format(printf, 2, 3))); /* If not empty. */
void output_fields(const char *name, const char *const *values);                                 /* One for each. */
void output_words(const char *name, const char *const *words);                                   /* One for all. */
/* A workspace's own text, such as a patch, on stdout: exact, except that a terminal gets no control character but tabs
 * and line ends. */
void output_text(const char *text, size_t size);
void output_json(json_t *value); /* One line on stdout. Releases the value. */
/* "bothy: SENTENCE" on stderr; or, as the API writes it, {"code":"not_found","reason":...,"message":...}.
 * Both say when to try again, if that is known. */
void output_error(const struct err *err, bool json);

char *output_join(const char *const *list, const char *separator); /* The caller frees it. */

/* Turns an error of the SDK's into ours, and returns -1. */
int err_from_sdk(struct err *err, const struct bothy_error *error);

/* Columns as wide as their widest cell. The first row is the heading: struct table table = { .columns = 3 }; */
struct table {
    size_t columns, count;
    char **cells;
    bool hide_first, hide_heading; /* Leave out the first column, and the first row. */
};
void table_heading(struct table *table, const char *names); /* A cell for each word. */
void table_add(struct table *table, const char *fmt, ...) __attribute__((format(printf, 2, 3))); /* The next cell. */
void table_add_list(struct table *table, const char *const *list);                               /* "a,b" */
void table_print(struct table *table); /* To stdout. Frees the cells. */
