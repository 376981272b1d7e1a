#include "edge/e2b/proof.h"

#include "edge/e2b/ask.h"

#include <limits.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>

#define VOLUME_PREFIX "bothyvolume_"

static bool is_same_secret(const char *a, const char *b) {
    return strlen(a) == strlen(b) && CRYPTO_memcmp(a, b, strlen(a)) == 0;
}

static int check_key(const char *key, struct err *err) {
    return key[0]
               ? 0
               : err_set(err, ERR_UNAVAILABLE, 0, "the edge has not reached the scheduler since it started; try again");
}

static bool has_signed(const char *secret, const json_t *query, bool writes) {
    const char *expiry = text_in(query, "signature_expiration");
    scoped(drop_mem) char *text = mem_printf("%s:%s:%s:%s%s%s", text_in(query, "path"), writes ? "write" : "read",
                                             text_in(query, "username"), secret, expiry[0] ? ":" : "", expiry);
    uint8_t digest[SHA256_BYTES];
    scoped(buf_free) struct buf signature = { 0 };
    buf_printf(&signature, "v1_");
    base64_encode(slice_of(SHA256((const uint8_t *)text, strlen(text), digest), sizeof digest), &signature);
    signature.len--; /* Its padding. */
    return is_same_secret(buf_cstr(&signature), text_in(query, "signature"));
}

const TokenListing *proof_of_signature(const struct catalog *catalog, const char *key, const char *sandbox,
                                       const json_t *query, bool writes, int64_t now_us, struct err *err) {
    const char *expiry = text_in(query, "signature_expiration");
    uint64_t expiry_s = UINT64_MAX;
    if (expiry[0] && (!text_parse_u64(expiry, &expiry_s) || expiry_s < (uint64_t)(now_us / US_PER_S)))
        return err_set(err, ERR_TOKEN_EXPIRED, 0, "signature is already expired"), NULL;
    /* The parts are joined by colons, so otherwise a URL for one path would also be one for another. */
    bool is_sound = !strchr(text_in(query, "username"), ':') && strlen(text_in(query, "path")) <= PATH_MAX &&
                    strlen(text_in(query, "username")) < WORD_BYTES_MAX && strlen(expiry) < WORD_BYTES_MAX;
    if (check_key(key, err) < 0) return NULL;
    size_t tries = 0;
    MAP_FOREACH_PREFIX(entry, &catalog->lasting, sandbox) {
        const TokenListing *token = entry->value;
        if (!is_sound || ++tries > PROOF_TRIES_MAX) break;
        if (has_signed(crypto_derive_token(key, token->id).text, query, writes)) return token;
    }
    err_set(err, ERR_UNAUTHENTICATED, 0, "invalid signature%s",
            tries > PROOF_TRIES_MAX && !sandbox[0]
                ? "; in a cluster this large, unset E2B_SANDBOX_URL so that the URL names its sandbox"
                : "");
    return NULL;
}

char *proof_for_volume(const char *key, const char *volume_id, const char *token_hash) {
    scoped(drop_mem) char *claim = mem_printf("volume/%s/%s", volume_id, token_hash);
    struct sha256 seal = crypto_hmac(slice_str(key), slice_str(claim));
    struct sha256_hex digits;
    text_hex(slice_of(seal.bytes, sizeof seal.bytes), digits.text);
    return mem_printf(VOLUME_PREFIX "%s%s", token_hash, digits.text);
}

int proof_of_volume(const char *key, const char *volume_id, const char *given, struct sha256_hex *ret_hash,
                    struct err *err) {
    text_copy(ret_hash->text, text_after(given, VOLUME_PREFIX) ?: "");
    scoped(drop_mem) char *expected = proof_for_volume(key, volume_id, ret_hash->text);
    if (check_key(key, err) < 0) return -1;
    return is_same_secret(expected, given)
               ? 0
               : err_set(err, ERR_UNAUTHENTICATED, 0, "that is not this volume's token; connect to the volume again");
}
