/* Prints the last lines of a log that is read in pages, the newest first. They are printed the oldest first. */
#pragma once

#include "tools/cli/remote/session.h"

/* clang-format off */
#define LINES_OPTION { "lines", "COUNT", "how many (default 100)", 'n' }
/* clang-format on */

struct tail {
    /* Any bothy_*_page, from ASK. */
    const void *(*ask)(struct session *session, void *query, const char *page_token);
    const char *field; /* The response's list, in JSON. */
    const char *heading;
    row_fn *add_row;
};

int tail_print(struct session *session, const struct args *args, const struct tail *tail, void *query);
