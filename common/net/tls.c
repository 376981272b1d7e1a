#include "common/net/tls.h"

#include "common/base/mem.h"
#include "common/net/stream.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#define TLS12_CIPHERS "ECDHE+AES128+AESGCM:ECDHE+AES256+AESGCM:ECDHE+CHACHA20"
#define TLS13_CIPHERS "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"

static const uint8_t server_protocols[] = "\x02h2\x08http/1.1\x08http/1.0";
static const uint8_t acme_protocols[] = "\x0a"
                                        "acme-tls/1";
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

/* ---- Identities ---- */

static void drop_bio(BIO **bio) { BIO_free(*bio); }

/* Otherwise OpenSSL would ask at the terminal. */
static int no_passphrase(char *out, int size, int writing, void *ctx) { return -1; }

static bool load_chain(const char *path, struct identity *identity) {
    scoped(drop_bio) BIO *file = BIO_new_file(path, "r");
    if (!file || !(identity->certificate = PEM_read_bio_X509(file, NULL, no_passphrase, NULL))) return false;
    identity->chain = sk_X509_new_null();
    for (X509 *next; (next = PEM_read_bio_X509(file, NULL, no_passphrase, NULL));) sk_X509_push(identity->chain, next);
    /* Any other end is a damaged certificate, as in a file that is being written. */
    if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) return false;
    ERR_clear_error();
    return true;
}

int identity_load(const char *certificate_file, const char *private_key_file, struct identity *ret_identity,
                  struct err *err) {
    scoped(identity_free) struct identity identity = { 0 };
    ERR_clear_error();
    if (!load_chain(certificate_file, &identity))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "cannot load the certificate %s (%s); name a PEM file",
                       certificate_file, tls_take_error());
    scoped(drop_bio) BIO *file = BIO_new_file(private_key_file, "r");
    if (file) identity.key = PEM_read_bio_PrivateKey(file, NULL, no_passphrase, NULL);
    if (!identity.key || X509_check_private_key(identity.certificate, identity.key) != 1)
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "cannot load the private key %s (%s); name the certificate's own key, as unencrypted PEM",
                       private_key_file, tls_take_error());
    *ret_identity = identity_share(&identity);
    return 0;
}

struct identity identity_share(const struct identity *identity) {
    X509_up_ref(identity->certificate);
    EVP_PKEY_up_ref(identity->key);
    return (struct identity){ identity->certificate, identity->chain ? X509_chain_up_ref(identity->chain) : NULL,
                              identity->key };
}

void identity_free(struct identity *identity) {
    X509_free(identity->certificate);
    sk_X509_pop_free(identity->chain, X509_free);
    EVP_PKEY_free(identity->key);
    *identity = (struct identity){ 0 };
}

/* ---- Servers ---- */

/* The certificate is chosen before the protocol is, so what the client offers is noted here. */
static int note_acme(SSL *ssl, int *ret_alert, void *ctx) {
    const uint8_t *offered = NULL;
    size_t len = 0;
    (void)SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_application_layer_protocol_negotiation, &offered, &len);
    if (len > 2 && slice_equal(slice_of(offered + 2, len - 2), slice_of(acme_protocols, sizeof acme_protocols - 1)))
        SSL_set_app_data(ssl, acme_protocols);
    return SSL_CLIENT_HELLO_SUCCESS;
}

static int choose_identity(SSL *ssl, void *ctx) {
    const struct tls *tls = ctx;
    const char *name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    scoped(identity_free) struct identity chosen = tls->choose(tls->ctx, name ?: "", SSL_get_app_data(ssl));
    return chosen.certificate && SSL_use_cert_and_key(ssl, chosen.certificate, chosen.key, chosen.chain, 1) == 1;
}

static int choose_protocol(SSL *ssl, const uint8_t **ret_name, uint8_t *ret_len, const uint8_t *offered,
                           unsigned offered_len, void *ctx) {
    const uint8_t *ours = SSL_get_app_data(ssl) ?: server_protocols;
    uint8_t *name = NULL;
    if (SSL_select_next_proto(&name, ret_len, ours, (unsigned)strlen((const char *)ours), offered, offered_len) !=
        OPENSSL_NPN_NEGOTIATED)
        return SSL_TLSEXT_ERR_ALERT_FATAL;
    *ret_name = name;
    return SSL_TLSEXT_ERR_OK;
}

struct tls *tls_server_new(tls_choose_fn *choose, void *ctx, struct err *err) {
    struct tls *tls = tls_new(TLS_server_method(), err);
    if (!tls) return NULL;
    tls->choose = choose;
    tls->ctx = ctx;
    SSL_CTX_set_mode(tls->context, SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_client_hello_cb(tls->context, note_acme, NULL);
    SSL_CTX_set_cert_cb(tls->context, choose_identity, tls);
    SSL_CTX_set_alpn_select_cb(tls->context, choose_protocol, NULL);
    return tls;
}

/* ---- Clients ---- */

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
