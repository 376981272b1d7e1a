/* zstd, in both directions. libarchive's own filter would write no checksum, and would neither bound what a stream
 * grows to nor read it to its end. */
#pragma once

#include "nodelet/tree/program/flow.h"

/* 128 MiB, as `zstd -d` allows without a flag. */
#define SQUEEZE_WINDOW_LOG_MAX 27

struct squeezer;
struct squeezer *squeezer_new(struct sink sink);
int squeezer_write(struct squeezer *squeezer, struct slice bytes, struct err *err);
int squeezer_finish(struct squeezer *squeezer, struct err *err);
void squeezer_free(struct squeezer *squeezer);

struct expander;
struct expander *expander_new(struct source source, uint64_t bytes_max);
/* As a source's read, but never with no bytes. The end comes only once every frame is whole and its checksum right. */
int expander_read(struct expander *expander, struct slice *ret_bytes, struct err *err);
void expander_free(struct expander *expander);
