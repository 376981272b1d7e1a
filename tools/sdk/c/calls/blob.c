/* BlobService. */
#include "tools/sdk/c/calls/content.h"
#include "tools/sdk/c/calls/packer.h"
#include "tools/sdk/c/calls/request.h"

#include <sys/param.h>

static void describe(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__BlobServiceCreateResponse *from = message;
    *(struct bothy_blob *)item = (struct bothy_blob){ from->digest, from->size_bytes };
}

static const struct result_type blob_type = { sizeof(struct bothy_blob), describe };

const struct bothy_blob *bothy_blob_create(struct bothy *client, const struct bothy_source *source,
                                           struct bothy_error *error) {
    Bothy__V1__BlobServiceCreateRequest request = BOTHY__V1__BLOB_SERVICE_CREATE_REQUEST__INIT;
    return result_item(content_send(client, METHOD_BLOB_CREATE, &request, source, error), &blob_type);
}

struct packing {
    struct packer packer;
    struct buf ready;
    bool has_failed;
    struct err failure;
};

static ptrdiff_t read_packed(void *context, void *data, size_t size) {
    struct packing *packing = context;
    if ((packing->has_failed = packer_next(&packing->packer, &packing->ready, &packing->failure) < 0)) return -1;
    size = MIN(size, packing->ready.len);
    if (size) memcpy(data, packing->ready.ptr, size);
    buf_consume(&packing->ready, size);
    return (ptrdiff_t)size;
}

const struct bothy_blob *bothy_blob_pack(struct bothy *client, const char *directory, const char *dockerfile,
                                         struct bothy_error *error) {
    struct packing packing = { 0 };
    packing.has_failed = packer_open(&packing.packer, directory ?: "", dockerfile, &packing.failure) < 0;
    const struct bothy_blob *blob =
        packing.has_failed
            ? NULL
            : bothy_blob_create(client, BOTHY_OPTIONS(bothy_source, .read = read_packed, .context = &packing), error);
    packer_close(&packing.packer);
    buf_free(&packing.ready);
    return packing.has_failed ? client_refuse(client, &packing.failure, error) : blob;
}

const struct bothy_copied *bothy_blob_read(struct bothy *client, const char *digest, const struct bothy_sink *sink,
                                           struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    return content_download(client, METHOD_BLOB_READ, request_of(&pool, METHOD_BLOB_READ, digest), sink, error);
}
