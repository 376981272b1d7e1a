#include "common/net/tls.h"

#include "common/base/mem.h"
#include "common/net/stream.h"

#include <openssl/err.h>

#define TLS12_CIPHERS "ECDHE+AES128+AESGCM:ECDHE+AES256+AESGCM:ECDHE+CHACHA20"
#define TLS13_CIPHERS "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"

static const uint8_t server_protocols[] = "\x02h2\x08http/1.1\x08http/1.0";
static const uint8_t client_protocols[] = "\x02h2";

void tls_free(struct tls *tls) {
    if (!tls) return;
    SSL_CTX_free(tls->context);
    BIO_meth_free(tls->transport);
    free(tls);
}

static void drop_tls(struct tls **tls) { tls_free(*tls); }

static struct tls *tls_new(const SSL_METHOD *method, struct err *err) {
    scoped(drop_tls) struct tls *tls = mem_new(struct tls);
    ERR_clear_error();
    tls->transport = stream_new_transport();
    SSL_CTX *context = tls->context = SSL_CTX_new(method);
    if (!tls->transport || !context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
        !SSL_CTX_set_cipher_list(context, TLS12_CIPHERS) || !SSL_CTX_set_ciphersuites(context, TLS13_CIPHERS)) {
        err_set(err, ERR_INTERNAL, 0, "cannot set up TLS (%s)", tls_take_error());
        return NULL;
    }
    /* No resumption: a ticket key that is never replaced would undo forward secrecy. */
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_CIPHER_SERVER_PREFERENCE |
                                     SSL_OP_PRIORITIZE_CHACHA);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_read_ahead(context, 1);
    return take_ptr(&tls);
}

static int choose_protocol(SSL *ssl, const uint8_t **ret_name, uint8_t *ret_len, const uint8_t *offered,
                           unsigned offered_len, void *ctx) {
    uint8_t *name = NULL;
    if (SSL_select_next_proto(&name, ret_len, server_protocols, sizeof server_protocols - 1, offered, offered_len) !=
        OPENSSL_NPN_NEGOTIATED)
        return SSL_TLSEXT_ERR_ALERT_FATAL;
    *ret_name = name;
    return SSL_TLSEXT_ERR_OK;
}

/* Otherwise OpenSSL would ask at the terminal. */
static int no_passphrase(char *out, int size, int writing, void *ctx) { return -1; }

static int load_identity(SSL_CTX *context, const char *certificate_file, const char *key_file, struct err *err) {
    SSL_CTX_set_default_passwd_cb(context, no_passphrase);
    if (SSL_CTX_use_certificate_chain_file(context, certificate_file) != 1)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "cannot load the certificate %s (%s); name a PEM file",
                       certificate_file, tls_take_error());
    if (SSL_CTX_use_PrivateKey_file(context, key_file, SSL_FILETYPE_PEM) != 1 || !SSL_CTX_check_private_key(context))
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "cannot load the private key %s (%s); name the certificate's own key, as unencrypted PEM",
                       key_file, tls_take_error());
    return 0;
}

struct tls *tls_server_new(const char *certificate_file, const char *private_key_file, struct err *err) {
    scoped(drop_tls) struct tls *tls = tls_new(TLS_server_method(), err);
    if (!tls || load_identity(tls->context, certificate_file, private_key_file, err) < 0) return NULL;
    SSL_CTX_set_alpn_select_cb(tls->context, choose_protocol, NULL);
    return take_ptr(&tls);
}

struct tls *tls_client_new(const char *ca_file, struct err *err) {
    scoped(drop_tls) struct tls *tls = tls_new(TLS_client_method(), err);
    if (!tls) return NULL;
    SSL_CTX_set_verify(tls->context, SSL_VERIFY_PEER, NULL);
    bool own = ca_file && ca_file[0];
    if (own && SSL_CTX_load_verify_file(tls->context, ca_file) != 1) {
        err_set(err, ERR_INVALID_ARGUMENT, 0, "cannot load the CA certificate %s (%s); name a readable PEM file",
                ca_file, tls_take_error());
        return NULL;
    }
    if ((!own && SSL_CTX_set_default_verify_paths(tls->context) != 1) ||
        SSL_CTX_set_alpn_protos(tls->context, client_protocols, sizeof client_protocols - 1) != 0) {
        err_set(err, ERR_INTERNAL, 0, "cannot set up TLS (%s)", tls_take_error());
        return NULL;
    }
    return take_ptr(&tls);
}
