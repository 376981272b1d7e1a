#include "proto/bus/key.h"

#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/crypto.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>

int bus_key_parse(const char *hex, uint8_t ret_key[BUS_KEY_BYTES], struct err *err) {
    size_t len = 0;
    if (OPENSSL_hexstr2buf_ex(ret_key, BUS_KEY_BYTES, &len, hex, '\0') == 1 && len == BUS_KEY_BYTES) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "a key must be %d hex digits", 2 * BUS_KEY_BYTES);
}

/* CURVE's keys are X25519's. */
static int pair_of(const uint8_t secret[BUS_KEY_BYTES], struct bus_key_pair *ret_pair, struct err *err) {
    uint8_t public[BUS_KEY_BYTES];
    size_t len = sizeof public;
    EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, NULL, secret, BUS_KEY_BYTES);
    bool derived = key && EVP_PKEY_get_raw_public_key(key, public, &len) == 1;
    EVP_PKEY_free(key);
    if (!derived) return err_set(err, ERR_INTERNAL, 0, "OpenSSL cannot derive an X25519 key");
    text_hex(slice_of(public, len), ret_pair->public_hex);
    text_hex(slice_of(secret, BUS_KEY_BYTES), ret_pair->secret_hex);
    return 0;
}

int bus_key_generate(struct bus_key_pair *ret_pair, struct err *err) {
    uint8_t secret[BUS_KEY_BYTES];
    crypto_random(secret, sizeof secret);
    return pair_of(secret, ret_pair, err);
}

int bus_key_load(const char *secret_key_file, struct bus_key_pair *ret_pair, struct err *err) {
    scoped(buf_free) struct buf text = { 0 };
    if (fs_read(AT_FDCWD, secret_key_file, KIB, &text, err) < 0) return -1;
    text.len = strcspn(buf_cstr(&text), " \t\r\n");
    uint8_t secret[BUS_KEY_BYTES];
    if (bus_key_parse(buf_cstr(&text), secret, err) < 0) return err_wrap(err, "%s", secret_key_file);
    return pair_of(secret, ret_pair, err);
}
