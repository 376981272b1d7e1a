#include "common/digest/digest.h"

#include "common/base/mem.h"
#include "common/base/text.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

struct digest digest_of(struct slice bytes) {
    struct hasher hasher = { 0 };
    hasher_add(&hasher, bytes);
    return hasher_finish(&hasher);
}

const char *digest_digits(const char *text) {
    const size_t count = 2 * SHA256_DIGEST_LENGTH;
    const char *hex = text ? text_after(text, "sha256:") : NULL;
    return hex && strspn(hex, "0123456789abcdef") == count && !hex[count] ? hex : NULL;
}

/* OpenSSL fails here only when it is out of memory. */
void hasher_add(struct hasher *hasher, struct slice bytes) {
    if (!hasher->context && (!(hasher->context = EVP_MD_CTX_new()) ||
                             !EVP_DigestInit(hasher->context, hasher->is_sha512 ? EVP_sha512() : EVP_sha256())))
        abort();
    if (!EVP_DigestUpdate(hasher->context, bytes.ptr, bytes.len)) abort();
}

struct digest hasher_finish(struct hasher *hasher) {
    uint8_t bytes[EVP_MAX_MD_SIZE];
    unsigned len;
    hasher_add(hasher, slice_str(""));
    if (!EVP_DigestFinal(hasher->context, bytes, &len)) abort();
    hasher_free(hasher);
    struct digest digest;
    text_copy(digest.text, hasher->is_sha512 ? "sha512:" : "sha256:");
    text_hex(slice_of(bytes, len), digest.text + strlen(digest.text));
    return digest;
}

void hasher_free(struct hasher *hasher) { EVP_MD_CTX_free(take_ptr(&hasher->context)); }
