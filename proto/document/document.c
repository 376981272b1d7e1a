#include "proto/document/document.h"

#include "common/base/mem.h"
#include "common/base/text.h"
#include "proto/wire/message.h"

#include <endian.h>
#include <zlib.h>

#define STAMP_KIND "bothy-document "
#define STAMP_VERSION "1\n"
#define STAMP STAMP_KIND STAMP_VERSION

static uint32_t checksum_of(struct slice bytes) { return htole32((uint32_t)crc32_z(0, bytes.ptr, bytes.len)); }

void document_pack(const void *message, struct buf *out) {
    scoped(buf_free) struct buf packed = { 0 };
    message_pack(message, &packed);
    buf_append(out, slice_str(STAMP));
    buf_append(out, slice_of(&(uint32_t){ checksum_of(buf_slice(&packed)) }, sizeof(uint32_t)));
    buf_append(out, buf_slice(&packed));
}

int document_put(struct store *store, const char *name, const void *message, enum store_mode mode, struct err *err) {
    scoped(buf_free) struct buf bytes = { 0 };
    document_pack(message, &bytes);
    return store_put(store, name, buf_slice(&bytes), mode, err);
}

int document_damaged(const char *name, struct err *err) {
    return err_set(err, ERR_DATA_LOSS, 0, "%s is damaged in the store; restore it from a backup", name);
}

void *document_unpack(struct slice bytes, const ProtobufCMessageDescriptor *descriptor, struct err *err) {
    struct slice kind, version, checksum;
    if (!slice_take(&bytes, strlen(STAMP_KIND), &kind) || !slice_equal(kind, slice_str(STAMP_KIND)) ||
        !slice_take(&bytes, strlen(STAMP_VERSION), &version))
        err_set(err, ERR_DATA_LOSS, 0, "it is none of bothy's files");
    else if (!slice_equal(version, slice_str(STAMP_VERSION)))
        err_set(err, ERR_UNSUPPORTED_VERSION, 0, "it is in a later format; upgrade bothy");
    else if (!slice_take(&bytes, sizeof(uint32_t), &checksum) ||
             !slice_equal(checksum, slice_of(&(uint32_t){ checksum_of(bytes) }, sizeof(uint32_t))))
        err_set(err, ERR_DATA_LOSS, 0, "it is damaged or cut short");
    else
        return message_unpack(descriptor, bytes, err);
    return NULL;
}

void *document_get(struct store *store, const char *name, const ProtobufCMessageDescriptor *descriptor,
                   struct err *err) {
    scoped(buf_free) struct buf bytes = { 0 };
    if (store_get(store, name, 0, DOCUMENT_BYTES_MAX, &bytes, err) < 0) return NULL;
    void *message = document_unpack(buf_slice(&bytes), descriptor, err);
    if (!message && err->reason == ERR_UNSUPPORTED_VERSION)
        err_prefix(err, "cannot use %s in the store", name);
    else if (!message)
        document_damaged(name, err);
    return message;
}

int document_each(struct store *store, const char *folder, const ProtobufCMessageDescriptor *descriptor,
                  document_fn *take, void *ctx, struct err *err) {
    scoped(map_drop) struct map names = { 0 };
    if (store_list(store, folder, &names, err) < 0) return -1;
    MAP_FOREACH(entry, &names) {
        scoped(drop_mem) char *name = mem_printf("%s/%s", folder, entry->key);
        void *message = document_get(store, name, descriptor, err);
        if (!message || take(ctx, name, message, err) < 0) return -1;
    }
    return 0;
}
