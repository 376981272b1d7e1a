#include "billing/books/document.h"

#include "billing/usage/volume.h"

#include <endian.h>

#define STAMP_KIND "bothy-document "
#define STAMP STAMP_KIND "1\n"
#define DOCUMENT_BYTES_MAX (64 * MIB)

int document_put(struct store *store, const char *name, const void *message, enum store_mode mode, struct err *err) {
    scoped(buf_free) struct buf packed = { 0 }, bytes = { 0 };
    message_pack(message, &packed);
    uint32_t crc = htole32(volume_crc(buf_slice(&packed)));
    buf_append(&bytes, slice_str(STAMP));
    buf_append(&bytes, slice_of(&crc, sizeof crc));
    buf_append(&bytes, buf_slice(&packed));
    return store_put(store, name, buf_slice(&bytes), mode, err);
}

int document_damaged(const char *name, struct err *err) {
    return err_set(err, ERR_DATA_LOSS, 0, "%s is damaged in the store; restore it from a backup", name);
}

void *document_get(struct store *store, const char *name, const ProtobufCMessageDescriptor *descriptor,
                   struct err *err) {
    scoped(buf_free) struct buf bytes = { 0 };
    if (store_get(store, name, 0, DOCUMENT_BYTES_MAX, &bytes, err) < 0) return NULL;
    if (text_after(buf_cstr(&bytes), STAMP_KIND) && !text_after(buf_cstr(&bytes), STAMP)) {
        err_set(err, ERR_UNSUPPORTED_VERSION, 0, "%s in the store is in a later format; upgrade bothy-billing", name);
        return NULL;
    }
    struct slice rest = buf_slice(&bytes), stamp, crc;
    void *message = NULL;
    if (slice_take(&rest, strlen(STAMP), &stamp) && slice_equal(stamp, slice_str(STAMP)) &&
        slice_take(&rest, sizeof(uint32_t), &crc) &&
        slice_equal(crc, slice_of(&(uint32_t){ htole32(volume_crc(rest)) }, sizeof(uint32_t))))
        message = message_unpack(descriptor, rest, err);
    if (!message) document_damaged(name, err);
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
