#include "proto/seal.h"

#include "common/base/text.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <string.h>

struct sha256 seal_make(struct slice key, struct sealed what) {
    scoped(drop_mem) char *text =
        mem_printf("%s\n%s\n%s\n%s\n%" PRIu64, what.id, what.tenant, what.project, what.node, what.generation);
    return crypto_hmac(key, slice_str(text));
}

bool seal_is_valid(struct slice key, struct sealed what, ProtobufCBinaryData seal) {
    return seal.len == SHA256_BYTES && CRYPTO_memcmp(seal_make(key, what).bytes, seal.data, seal.len) == 0;
}

struct pack_id seal_pack_id(const char *subject_id, uint64_t generation) {
    struct pack_id id = { 0 };
    memcpy(id.bytes, seal_make(slice_str("pack"), (struct sealed){ subject_id, "", "", "", generation }).bytes,
           PACK_ID_BYTES / 2);
    return id;
}

int seal_check_chunk(const struct chunk *chunk, struct slice bytes, struct err *err) {
    uint8_t sum[SHA256_BYTES];
    if (bytes.len && memcmp(SHA256(bytes.ptr, bytes.len, sum), chunk->sha256, sizeof sum) == 0) return 0;
    char name[2 * PACK_ID_BYTES + 1];
    text_hex(slice_of(&chunk->pack, sizeof chunk->pack), name);
    return err_set(err, ERR_DATA_LOSS, 0, "the pack %s is damaged in the store; restore it from a backup", name);
}

void *seal_open_chunk(const struct chunk *chunk, struct slice bytes, const ProtobufCMessageDescriptor *descriptor,
                      struct err *err) {
    if (seal_check_chunk(chunk, bytes, err) < 0) return NULL;
    scoped(drop_message) void *message = message_unpack(descriptor, bytes, err);
    if (!message || message_get_number(message, "version") == TREE_FORMAT) return take_ptr(&message);
    err_set(err, ERR_UNSUPPORTED_VERSION, 0, "the store holds a tree in format %" PRIu32 "; upgrade this program",
            message_get_number(message, "version"));
    return NULL;
}
