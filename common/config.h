/* Reads a YAML file of settings into a struct, by a table. An error gives the file, the line and the reason. */
#pragma once

#include "common/base/err.h"
#include "common/base/map.h"

#include <stdbool.h>
#include <stdint.h>

enum config_type {
    CONFIG_STRING,   /* char * */
    CONFIG_LIST,     /* char *, with commas between the items of a list */
    CONFIG_NUMBER,   /* uint64_t */
    CONFIG_RATIO,    /* uint64_t thousandths, from "1.5" */
    CONFIG_SIZE,     /* uint64_t bytes, from "512M" */
    CONFIG_DURATION, /* uint64_t milliseconds, from "15m" */
    CONFIG_MAP,      /* struct map of char *; empty by default */
    CONFIG_SET,      /* The same with each key as its own value, from a list or a single value */
};

/* A table ends with a zeroed row. */
struct config_key {
    const char *name;
    enum config_type type;
    size_t offset;
    const char *fallback; /* As it would be written in the file. NULL: the key is required. */
};

/* `settings` starts zeroed. Call config_free after a failure too. */
int config_load(const char *path, const struct config_key *keys, void *settings, struct err *err);
/* The same, and it puts the line of each key that the file has into `lines`, which has room for the table. */
int config_load_lines(const char *path, const struct config_key *keys, void *settings, size_t *lines, struct err *err);
/* For what only the program can check. daemon_main gives the file and line of the first key that an error names so. */
#define config_blame(key, err) err_wrap(err, "`%s`", key)
#define config_refuse(key, err, text) err_set(err, ERR_INVALID_ARGUMENT, 0, "`%s`: " text, key)
void config_free(const struct config_key *keys, void *settings);
