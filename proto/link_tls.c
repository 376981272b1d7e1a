#include "proto/link_tls.h"

#include "common/base/mem.h"
#include "common/base/text.h"

#include <openssl/err.h>
#include <openssl/hmac.h>

#define KEY_BYTES 32
/* So that the secret is of no use to the bus, which has the same keys. */
#define PURPOSE "bothy link 1"

struct link_tls {
    SSL_CTX *context;
    EVP_PKEY *key;
    char public_hex[LINK_KEY_HEX_CHARS + 1];
    const struct map *clients, *peers;
};

static void drop_key(EVP_PKEY **key) { EVP_PKEY_free(*key); }
static void drop_derivation(EVP_PKEY_CTX **context) { EVP_PKEY_CTX_free(*context); }

static bool parse_key(const char *hex, uint8_t out[KEY_BYTES]) {
    size_t len = 0;
    return OPENSSL_hexstr2buf_ex(out, KEY_BYTES, &len, hex, '\0') == 1 && len == KEY_BYTES;
}

/* Returns its length, or 0. */
static unsigned share_secret(const struct link_tls *tls, const char *peer_hex, uint8_t *out, unsigned room) {
    uint8_t raw[KEY_BYTES], agreed[KEY_BYTES];
    if (room < KEY_BYTES || !parse_key(peer_hex, raw)) return 0;
    scoped(drop_key) EVP_PKEY *peer = EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, NULL, raw, sizeof raw);
    scoped(drop_derivation) EVP_PKEY_CTX *derivation = EVP_PKEY_CTX_new(tls->key, NULL);
    size_t len = sizeof agreed;
    bool made = peer && derivation && EVP_PKEY_derive_init(derivation) == 1 &&
                EVP_PKEY_derive_set_peer(derivation, peer) == 1 && EVP_PKEY_derive(derivation, agreed, &len) == 1 &&
                HMAC(EVP_sha256(), agreed, (int)len, (const uint8_t *)PURPOSE, strlen(PURPOSE), out, NULL);
    return made ? KEY_BYTES : 0;
}

static const struct link_tls *tls_of(const SSL *ssl) { return SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl)); }

static unsigned offer_key(SSL *ssl, const char *hint, char *identity, unsigned identity_room, uint8_t *secret,
                          unsigned room) {
    text_copy_into(identity, identity_room, tls_of(ssl)->public_hex);
    return share_secret(tls_of(ssl), SSL_get_app_data(ssl), secret, room);
}

static bool has_key(const struct map *keys, const char *key) {
    if (keys)
        MAP_FOREACH(each, keys)
            if (strcasecmp(each->value, key) == 0) return true;
    return false;
}

static unsigned find_key(SSL *ssl, const char *identity, uint8_t *secret, unsigned room) {
    const struct link_tls *tls = tls_of(ssl);
    bool is_client = has_key(tls->clients, identity);
    if (!is_client && !has_key(tls->peers, identity)) return 0;
    SSL_set_app_data(ssl, is_client ? tls->clients : tls->peers);
    return share_secret(tls, identity, secret, room);
}

void link_tls_admit_peers(struct link_tls *tls, const struct map *peers) { tls->peers = peers; }
bool link_tls_is_peer(const SSL *ssl) { return SSL_get_app_data(ssl) != tls_of(ssl)->clients; }

/* The server has no certificate to show and the client trusts none, so a handshake without the secret fails on either
 * side. */
static bool set_up(struct link_tls *tls) {
    SSL_CTX *context = tls->context = SSL_CTX_new(TLS_method());
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") || !SSL_CTX_set_app_data(context, tls))
        return false;
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF); /* Frames tell a whole call from a broken one. */
    SSL_CTX_set_verify(context, tls->clients ? SSL_VERIFY_NONE : SSL_VERIFY_PEER, NULL);
    if (tls->clients)
        SSL_CTX_set_psk_server_callback(context, find_key);
    else
        SSL_CTX_set_psk_client_callback(context, offer_key);
    return true;
}

struct link_tls *link_tls_new(const char *secret_key, const struct map *clients, struct err *err) {
    struct link_tls *tls = mem_new(struct link_tls);
    tls->clients = clients;
    uint8_t raw[KEY_BYTES];
    size_t len = sizeof raw;
    if (parse_key(secret_key, raw)) tls->key = EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, NULL, raw, len);
    if (tls->key && EVP_PKEY_get_raw_public_key(tls->key, raw, &len) == 1 && set_up(tls)) {
        text_hex(slice_of(raw, len), tls->public_hex);
        return tls;
    }
    err_set(err, ERR_INTERNAL, 0, "cannot set up TLS for links (%s)", ERR_reason_error_string(ERR_get_error()) ?: "");
    link_tls_free(tls);
    return NULL;
}

void link_tls_free(struct link_tls *tls) {
    if (!tls) return;
    SSL_CTX_free(tls->context);
    EVP_PKEY_free(tls->key);
    free(tls);
}

SSL *link_tls_start(struct link_tls *tls, int fd, const char *server_key) {
    SSL *ssl = SSL_new(tls->context);
    if (!ssl || !SSL_set_fd(ssl, fd) || !SSL_set_app_data(ssl, server_key)) abort(); /* No memory. */
    server_key ? SSL_set_connect_state(ssl) : SSL_set_accept_state(ssl);
    return ssl;
}
