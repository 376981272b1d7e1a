#include "scheduler/vault.h"

#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/crypto.h"
#include "proto/json.h"

#include <fcntl.h>
#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

#define VERSION 1
#define KEY_BYTES 32
#define ID_BYTES 4
#define NONCE_BYTES 12
#define TAG_BYTES 16
#define HEAD_BYTES (1 + ID_BYTES + NONCE_BYTES)
#define BLANKS " \t\r\n"

struct vault_key {
    struct sha256 id, sealing;
    EVP_PKEY *signing;
};

struct vault {
    struct vault_key keys[VAULT_KEYS_MAX];
    size_t count;
};

static void drop_cipher(EVP_CIPHER_CTX **context) { EVP_CIPHER_CTX_free(*context); }
static void drop_digest(EVP_MD_CTX **context) { EVP_MD_CTX_free(*context); }

/* RFC 5915's form of a P-256 key, from which OpenSSL works the public half out. */
static EVP_PKEY *signing_key(struct sha256 scalar) {
    static const uint8_t before[] = { 0x30, 0x31, 2, 1, 1, 4, KEY_BYTES };
    static const uint8_t after[] = { 0xa0, 10, 6, 8, 0x2a, 0x86, 0x48, 0xce, 0x3d, 3, 1, 7 };
    scalar.bytes[0] &= 0x7f; /* Below the group's order. */
    scoped(buf_free) struct buf der = { 0 };
    buf_append(&der, slice_of(before, sizeof before));
    buf_append(&der, slice_of(scalar.bytes, KEY_BYTES));
    buf_append(&der, slice_of(after, sizeof after));
    return d2i_PrivateKey(EVP_PKEY_EC, NULL, &(const uint8_t *){ der.ptr }, (long)der.len);
}

static bool add_key(struct vault *vault, const char *start, size_t chars) {
    scoped(drop_mem) char *hex = mem_copy(start, chars);
    uint8_t bytes[KEY_BYTES];
    size_t len = 0;
    if (vault->count == VAULT_KEYS_MAX || OPENSSL_hexstr2buf_ex(bytes, sizeof bytes, &len, hex, '\0') != 1 ||
        len != sizeof bytes)
        return false;
    struct slice master = slice_of(bytes, len);
    struct vault_key *key = &vault->keys[vault->count++];
    *key = (struct vault_key){ crypto_hmac(master, slice_str("bothy key id")),
                               crypto_hmac(master, slice_str("bothy secrets")),
                               signing_key(crypto_hmac(master, slice_str("bothy identity"))) };
    return key->signing;
}

struct vault *vault_open(const char *key_file, struct err *err) {
    scoped(buf_free) struct buf file = { 0 };
    if (fs_read(AT_FDCWD, key_file, 4 * KIB, &file, err) < 0) return NULL;
    struct vault *vault = mem_new(struct vault);
    buf_consume(&file, text_mark_len(buf_slice(&file)));
    const char *at = buf_cstr(&file);
    bool valid = true;
    for (size_t len; valid && (len = strcspn(at += strspn(at, BLANKS), BLANKS)); at += len)
        valid = add_key(vault, at, len);
    if (valid && vault->count) return vault;
    vault_free(vault);
    err_set(err, ERR_INVALID_ARGUMENT, 0,
            "%s must hold 1 to %d lines of 64 hex digits; `openssl rand -hex 32` makes one", key_file, VAULT_KEYS_MAX);
    return NULL;
}

void vault_free(struct vault *vault) {
    for (size_t i = 0; vault && i < vault->count; i++) EVP_PKEY_free(vault->keys[i].signing);
    free(vault);
}

/* `tag` is written when sealing, and checked when opening. */
static bool crypt_value(const struct vault_key *key, bool seals, const uint8_t *head, struct slice description,
                        struct slice in, uint8_t *out, uint8_t tag[TAG_BYTES]) {
    scoped(drop_cipher) EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    int len;
    return context && EVP_CipherInit(context, EVP_aes_256_gcm(), key->sealing.bytes, head + 1 + ID_BYTES, seals) &&
           (seals || EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_GCM_SET_TAG, TAG_BYTES, tag)) &&
           EVP_CipherUpdate(context, NULL, &len, description.ptr, (int)description.len) &&
           EVP_CipherUpdate(context, out, &len, in.ptr, (int)in.len) && EVP_CipherFinal(context, out + len, &len) &&
           (!seals || EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_GCM_GET_TAG, TAG_BYTES, tag));
}

void vault_seal(const struct vault *vault, struct slice description, const char *value, struct buf *out) {
    size_t len = strlen(value);
    uint8_t *head = buf_reserve(out, HEAD_BYTES + len + TAG_BYTES), *text = head + HEAD_BYTES;
    head[0] = VERSION;
    memcpy(head + 1, vault->keys[0].id.bytes, ID_BYTES);
    crypto_random(head + 1 + ID_BYTES, NONCE_BYTES);
    if (!crypt_value(&vault->keys[0], true, head, description, slice_of(value, len), text, text + len)) abort();
    out->len += HEAD_BYTES + len + TAG_BYTES;
}

static bool is_sealed_by(const struct vault_key *key, struct slice sealed) {
    return sealed.len > HEAD_BYTES + TAG_BYTES && sealed.ptr[0] == VERSION &&
           memcmp(sealed.ptr + 1, key->id.bytes, ID_BYTES) == 0;
}

bool vault_is_stale(const struct vault *vault, struct slice sealed) { return !is_sealed_by(&vault->keys[0], sealed); }

char *vault_unseal(const struct vault *vault, struct slice description, struct slice sealed) {
    for (const struct vault_key *key = vault->keys; key < vault->keys + vault->count; key++) {
        if (!is_sealed_by(key, sealed)) continue;
        struct slice text = slice_of(sealed.ptr + HEAD_BYTES, sealed.len - HEAD_BYTES - TAG_BYTES);
        uint8_t tag[TAG_BYTES];
        memcpy(tag, text.ptr + text.len, sizeof tag);
        scoped(drop_mem) char *value = mem_alloc(text.len + 1, 1);
        if (crypt_value(key, false, sealed.ptr, description, text, (uint8_t *)value, tag)) return take_ptr(&value);
    }
    return NULL;
}

struct sha256 vault_derive(const struct vault *vault, const char *purpose) {
    return crypto_hmac(slice_of(vault->keys[0].sealing.bytes, KEY_BYTES), slice_str(purpose));
}

static struct short_text id_of(const struct vault_key *key) {
    struct short_text id;
    text_hex(slice_of(key->id.bytes, 8), id.text);
    return id;
}

static void add_part(struct buf *token, json_t *part) {
    scoped(buf_free) struct buf text = { 0 };
    json_append(&text, part);
    base64_encode_url(buf_slice(&text), token);
}

char *vault_sign(const struct vault *vault, json_t *claims) {
    scoped(buf_free) struct buf token = { 0 };
    add_part(&token, json_pack("{ssssss}", "alg", "ES256", "typ", "JWT", "kid", id_of(&vault->keys[0]).text));
    buf_printf(&token, ".");
    add_part(&token, claims);
    scoped(drop_digest) EVP_MD_CTX *context = EVP_MD_CTX_new();
    uint8_t der[80], pair[2 * KEY_BYTES];
    size_t len = sizeof der;
    ECDSA_SIG *signature = NULL;
    if (!context || EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, vault->keys[0].signing) != 1 ||
        EVP_DigestSign(context, der, &len, token.ptr, token.len) != 1 ||
        !(signature = d2i_ECDSA_SIG(NULL, &(const uint8_t *){ der }, (long)len)))
        abort(); /* No memory. */
    BN_bn2binpad(ECDSA_SIG_get0_r(signature), pair, KEY_BYTES);
    BN_bn2binpad(ECDSA_SIG_get0_s(signature), pair + KEY_BYTES, KEY_BYTES);
    ECDSA_SIG_free(signature);
    buf_printf(&token, ".");
    base64_encode_url(slice_of(pair, sizeof pair), &token);
    return mem_strdup(buf_cstr(&token));
}

static json_t *coordinate(const EVP_PKEY *key, const char *name) {
    BIGNUM *number = NULL;
    uint8_t bytes[KEY_BYTES];
    if (EVP_PKEY_get_bn_param(key, name, &number) != 1 || BN_bn2binpad(number, bytes, sizeof bytes) < 0) abort();
    BN_free(number);
    scoped(buf_free) struct buf text = { 0 };
    base64_encode_url(slice_of(bytes, sizeof bytes), &text);
    return json_string(buf_cstr(&text));
}

json_t *vault_key_set(const struct vault *vault) {
    json_t *keys = json_array();
    for (const struct vault_key *key = vault->keys; key < vault->keys + vault->count; key++)
        json_array_append_new(keys,
                              json_pack("{sssssssssssoso}", "kty", "EC", "crv", "P-256", "alg", "ES256", "use", "sig",
                                        "kid", id_of(key).text, "x", coordinate(key->signing, OSSL_PKEY_PARAM_EC_PUB_X),
                                        "y", coordinate(key->signing, OSSL_PKEY_PARAM_EC_PUB_Y)));
    return json_pack("{so}", "keys", keys);
}
