/* Pseudo-terminals, from the master's side. */
#pragma once

#include "common/base/err.h"
#include "proto/wire/method.h"

#define TERMINAL_CELLS_MAX 65535 /* Either way. */

struct terminal_size {
    uint16_t columns, rows;
};

/* Applies the defaults. NULL gives zeroes. */
int terminal_read_size(const Bothy__V1__Terminal *terminal, struct terminal_size *ret_size, struct err *err);
/* Returns the slave, which blocks, or -1. The master does not block. */
int terminal_open(struct terminal_size size, int *ret_master_fd, struct err *err);
void terminal_resize(int master_fd, struct terminal_size size);

/* A terminal has no lasting end of input, only a character that ends one read. So once there is no more input, it is
 * typed whenever all before it has been read. A program that reads keys raw gets it once. A zeroed one is ready. */
struct terminal_end {
    uint64_t next_ms; /* When to call terminal_offer_end again. */
    /* Private. */
    uint64_t pause_ms;
    bool typed_raw, is_on_offer;
};
void terminal_offer_end(int master_fd, struct terminal_end *end, uint64_t now_ms);
