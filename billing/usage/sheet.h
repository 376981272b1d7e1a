/* A sheet gathers the rows of one workspace in one window, which is an hour, or a day for rows of a day. However many
 * lives and chunks share a period, it has one row for each state. Borrows: the query. */
#pragma once

#include "billing/usage/query.h"

struct sheet;
struct sheet *sheet_new(const struct query *query);
void sheet_free(struct sheet *sheet); /* Accepts NULL. */

/* Whether that chunk may be added now. If not, the sheet must be drained first. */
bool sheet_takes(const struct sheet *sheet, const char *workspace_id, uint64_t hour);
/* Adds the seconds that the query selects. */
int sheet_add(struct sheet *sheet, uint64_t hour, struct slice chunk, struct err *err);
/* Moves rows to `out`, in order, until that holds `bytes` or more. Returns true once the sheet is empty. */
bool sheet_drain(struct sheet *sheet, struct buf *out, size_t bytes);
