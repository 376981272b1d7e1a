#include "nodelet/init/output.h"

#include <sys/param.h>

struct output *output_new(struct spool *spool) {
    struct output *output = mem_new(struct output);
    output->spool = spool;
    return output_hold(output);
}

struct output *output_hold(struct output *output) {
    output->references++;
    return output;
}

void output_forget(struct output *output) {
    for (int i = 0; i < OUTPUT_STREAMS; i++) spool_forget(output->spool, &output->streams[i]);
}

void output_release(struct output *output) {
    if (!output || --output->references > 0) return;
    output_forget(output);
    free(output);
}

void output_set_limit(struct output *output, uint64_t bytes) {
    for (int i = 0; i < OUTPUT_STREAMS; i++) output->streams[i].limit_bytes = bytes;
}

void output_pin(struct output *output, bool pinned) {
    for (int i = 0; i < OUTPUT_STREAMS; i++) spool_pin(output->spool, &output->streams[i], pinned);
}

struct excerpt output_whole(struct output *output) {
    return (struct excerpt){ .output = output,
                             .size = { output->streams[OUTPUT_STDOUT].end, output->streams[OUTPUT_STDERR].end } };
}

static uint64_t tail_offset(const struct excerpt *excerpt, int stream) {
    return excerpt->size[stream] - excerpt->tail[stream].len;
}

uint64_t excerpt_first_kept(const struct excerpt *excerpt, int stream) {
    uint64_t begin = excerpt->output->streams[stream].begin, base = excerpt->base[stream];
    return MIN(MAX(begin, base) - base, tail_offset(excerpt, stream));
}

uint64_t excerpt_read(const struct excerpt *excerpt, int stream, uint64_t from, uint64_t to, size_t max_bytes,
                      struct buf *out) {
    uint64_t base = excerpt->base[stream], tail = tail_offset(excerpt, stream);
    for (;;) { /* Each read that fails drops a block. */
        from = MAX(from, excerpt_first_kept(excerpt, stream));
        if (from >= to) return to;
        uint64_t end = from + MIN(to - from, max_bytes);
        if (from >= tail) {
            buf_append(out, slice_of(excerpt->tail[stream].ptr + (from - tail), end - from));
            return from;
        }
        struct output *output = excerpt->output;
        if (spool_read(output->spool, &output->streams[stream], base + from, base + MIN(end, tail), out)) return from;
    }
}
