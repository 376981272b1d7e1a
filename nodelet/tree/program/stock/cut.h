/* Cuts bytes into chunks at places that their content chooses, so that a change moves no cut but those beside it. Pure.
 */
#pragma once

#include "common/base/buf.h"
#include "common/base/mem.h"

#define CUT_BYTES_MIN (16 * KIB)
#define CUT_BYTES_MAX (256 * KIB)

/* Past the least length, one place in 2 to this power is a cut. A listing is mostly zeros, which offer no places. */
enum cut_rarity { CUT_LISTING = 13, CUT_CONTENT = 16 };

/* The length of the first chunk. `bytes` is at least CUT_BYTES_MAX, or all that is left. */
size_t cut_length(struct slice bytes, enum cut_rarity rarity);
