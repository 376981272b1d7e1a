/* An output: a stdout and a stderr in the spool. Each command has its own, but the runs of a service share one, which
 * has a name and is its log. An excerpt is the part of an output that a reader sees, with offsets that start at 0. */
#pragma once

#include "common/base/err.h"
#include "nodelet/init/spool.h"

enum { OUTPUT_STDOUT, OUTPUT_STDERR, OUTPUT_STREAMS };

struct output {
    struct spool_stream streams[OUTPUT_STREAMS];
    /* Private. */
    struct spool *spool;
    unsigned references;
};

struct output *output_new(struct spool *spool);
struct output *output_hold(struct output *output);
void output_release(struct output *output); /* The last to let go frees its blocks. Accepts NULL. */
void output_forget(struct output *output);  /* Drops its bytes. */
/* How much of each stream is kept, give or take the blocks at its ends. 0: as much as the spool has room for. */
void output_set_limit(struct output *output, uint64_t bytes);
void output_pin(struct output *output, bool pinned);

/* Valid until the output next changes, so make a new one in each turn. */
struct excerpt {
    struct output *output;
    uint64_t base[OUTPUT_STREAMS], size[OUTPUT_STREAMS];
    struct slice tail[OUTPUT_STREAMS]; /* Its last bytes, where they are still in memory too. */
};

struct excerpt output_whole(struct output *output);
uint64_t excerpt_first_kept(const struct excerpt *excerpt, int stream);
/* Appends to `out` some of what is kept between two offsets, at most `max_bytes`, and returns the offset of that. It
 * appends nothing, and returns `to`, only if none is kept. */
uint64_t excerpt_read(const struct excerpt *excerpt, int stream, uint64_t from, uint64_t to, size_t max_bytes,
                      struct buf *out);
