/* Transfers whose messages carry one run of bytes in `content`, from a bothy_source or to a bothy_sink, in constant
 * memory and with progress. Each of the two is a whole public function. */
#pragma once

#include "tools/sdk/c/core/client.h"

/* Sends the request, then the content. Returns the response, which the caller owns. */
void *content_send(struct bothy *client, enum method_id method, const void *request, const struct bothy_source *source,
                   struct bothy_error *error);

struct received {
    uint64_t content_bytes;
    Bothy__V1__FileInfo *info; /* If a response had one. */
};
void received_free(struct received *received); /* Fits scoped(). */
/* *received starts zeroed. */
int content_receive(struct bothy *client, enum method_id method, const void *request, const struct bothy_sink *sink,
                    struct received *received, struct bothy_error *error);
/* The same, for an archive. */
const struct bothy_copied *content_download(struct bothy *client, enum method_id method, const void *request,
                                            const struct bothy_sink *sink, struct bothy_error *error);

/* The size of a local tree, if the client shows progress and it can be read; else 0. */
uint64_t content_measure(const struct bothy *client, const char *path);

extern const struct result_type copied_type; /* From any response with `file_count` and `content_bytes`. */
/* A download has no summary of its own in the API, so it is reported as an upload is. */
const struct bothy_copied *content_totals(uint64_t file_count, uint64_t content_bytes);
