/* A sandbox's outputs: writes the Files that come back, but only where the caller declared. The sandbox chooses those
 * Files, and is not trusted. Its calls block. */
#pragma once

#include "tools/sdk/c/core/result.h"

#include <bothy.h>

struct outputs;

/* Borrows the transfers. Touches no file. Refuses a destination inside another, where one output's links could lead
 * the other astray. */
struct outputs *outputs_new(const struct bothy_transfer *transfers, size_t count, struct err *err);
void outputs_free(struct outputs *outputs); /* Removes any unfinished file. Accepts NULL. */

/* Sets that list of strings in the message to the paths to ask for: all of them, or those of which nothing came. */
void outputs_list(struct outputs *outputs, bool only_missing, void *message, const char *field);
int outputs_add(struct outputs *outputs, const Bothy__V1__File *file, struct err *err);
int outputs_finish(struct outputs *outputs, struct err *err);
