/* The cells of a CSV file or a line of JSON. Pure. */
#pragma once

#include "billing/usage/life.h"
#include "common/base/buf.h"

/* Anybody's text, quoted if need be, and kept from being run as a formula. */
void cell_put_csv(struct buf *out, const char *text);
void cell_put_json(struct buf *out, const char *text);
void cell_put_labels(struct buf *out, const Placement *placement); /* As a JSON object, in order of key. */

/* Writes times quickly while they stay within an hour. Zeroed, it is ready. */
struct time_writer {
    uint64_t hour; /* Plus 1. */
    char text[sizeof "2026-03-01T12:00:00Z"];
};
struct slice time_writer_format(struct time_writer *writer, uint64_t second);
