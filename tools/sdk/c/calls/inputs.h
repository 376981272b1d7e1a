/* A sandbox's inputs: the local files and trees, read one after another as File messages. Its calls block. */
#pragma once

#include "proto/tree/reader.h"

#include <bothy.h>

/* Borrows the transfers. Start with { transfers, count }. */
struct inputs {
    const struct bothy_transfer *transfers;
    size_t count;
    struct tree_reader *reader;
};

/* Fails if any cannot be opened, so that a typing mistake costs no sandbox. */
int inputs_check(const struct inputs *inputs, struct err *err);
/* 1 with a File that is valid until the next call, 0 at the end, or -1. */
int inputs_next(struct inputs *inputs, const Bothy__V1__File **ret_file, struct err *err);
void inputs_free(struct inputs *inputs);
