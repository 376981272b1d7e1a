#include "common/crypto.h"

#include "common/base/mem.h"
#include "common/base/text.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <stdio.h>

void crypto_random(void *out, size_t len) {
    if (RAND_bytes(out, (int)len) != 1) abort(); /* Going on would hand out guessable secrets. */
}

void crypto_random_word(char *out, size_t chars) {
    for (size_t n = 0; n < chars;) {
        uint8_t pool[64];
        crypto_random(pool, sizeof pool);
        for (size_t i = 0; i < sizeof pool && n < chars; i++)
            if (pool[i] < 7 * 36) out[n++] = "abcdefghijklmnopqrstuvwxyz0123456789"[pool[i] % 36]; /* Unbiased. */
    }
    out[chars] = '\0';
}

struct sha256_hex crypto_sha256_hex(struct slice bytes) {
    uint8_t digest[SHA256_BYTES];
    SHA256(bytes.ptr, bytes.len, digest);
    struct sha256_hex hex;
    text_hex(slice_of(digest, sizeof digest), hex.text);
    return hex;
}

struct token_secret crypto_new_token(void) {
    struct token_secret token;
    crypto_random_word(token.id, TOKEN_ID_CHARS);
    size_t len = (size_t)snprintf(token.text, sizeof token.text, "bothy_%s_", token.id);
    crypto_random_word(token.text + len, sizeof token.text - len - 1);
    return token;
}

struct sha256 crypto_hmac(struct slice key, struct slice message) {
    struct sha256 digest;
    if (!HMAC(EVP_sha256(), key.ptr, (int)key.len, message.ptr, message.len, digest.bytes, NULL)) abort();
    return digest;
}

struct token_secret crypto_derive_token(const char *key, const char *id) {
    struct sha256 digest = crypto_hmac(slice_str(key), slice_str(id));
    struct sha256_hex hex;
    text_hex(slice_of(digest.bytes, sizeof digest.bytes), hex.text);
    struct token_secret token;
    text_copy(token.id, id);
    (void)snprintf(token.text, sizeof token.text, "bothy_%s_%s", token.id, hex.text);
    return token;
}

void base64_encode(struct slice bytes, struct buf *out) {
    uint8_t *room = buf_reserve(out, (bytes.len + 2) / 3 * 4 + 1);
    out->len += (size_t)EVP_EncodeBlock(room, bytes.ptr, (int)bytes.len);
}

void base64_encode_url(struct slice bytes, struct buf *out) {
    size_t start = out->len;
    base64_encode(bytes, out);
    while (out->len > start && out->ptr[out->len - 1] == '=') out->len--;
    for (uint8_t *c = out->ptr + start; c < out->ptr + out->len; c++) *c = *c == '+' ? '-' : *c == '/' ? '_' : *c;
}

bool base64_decode(struct slice text, struct buf *out) {
    for (int i = 0; i < 2 && text.len && text.ptr[text.len - 1] == '='; i++) text.len--;
    if (text.len % 4 == 1) return false;
    size_t padded_len = (text.len + 3) / 4 * 4;
    scoped(drop_mem) uint8_t *padded = mem_alloc(padded_len, 1);
    memset(padded, '=', padded_len);
    for (size_t i = 0; i < text.len; i++) {
        if (text.ptr[i] == '=' || text.ptr[i] <= ' ') return false; /* OpenSSL would skip these, or read them as 0. */
        padded[i] = text.ptr[i] == '-' ? '+' : text.ptr[i] == '_' ? '/' : text.ptr[i];
    }
    if (EVP_DecodeBlock(buf_reserve(out, padded_len / 4 * 3), padded, (int)padded_len) < 0) return false;
    out->len += text.len * 3 / 4;
    return true;
}
