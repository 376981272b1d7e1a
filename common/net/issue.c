#include "common/net/issue.h"

#include "common/base/mem.h"
#include "common/crypto.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdlib.h>
#include <time.h>

static void drop_bio(BIO **bio) { BIO_free(*bio); }

static bool add_extensions(const struct certificate_order *order, X509 *issuer, X509 *certificate) {
    X509V3_CTX context = { 0 };
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    for (const struct extension *wanted = order->extensions; wanted->value; wanted++) {
        X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, wanted->nid, wanted->value);
        bool added = extension && X509_add_ext(certificate, extension, -1);
        X509_EXTENSION_free(extension);
        if (!added) return false;
    }
    return true;
}

int identity_issue(const struct certificate_order *order, const struct identity *issuer, time_t now,
                   struct identity *ret_identity, struct err *err) {
    scoped(identity_free) struct identity made = { .certificate = X509_new(), .key = EVP_EC_gen("P-256") };
    X509 *certificate = made.certificate;
    issuer = issuer ?: &made;
    uint64_t serial;
    crypto_random(&serial, sizeof serial);
    char tag[9]; /* Trust stores tell authorities apart by name. */
    crypto_random_word(tag, sizeof tag - 1);
    scoped(drop_mem) char *name = mem_printf("%s %s", order->title, tag);
    bool issued = certificate && made.key && X509_set_version(certificate, X509_VERSION_3) &&
                  ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) &&
                  X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC, (uint8_t *)name,
                                             -1, -1, 0) &&
                  X509_set_issuer_name(certificate, X509_get_subject_name(issuer->certificate)) &&
                  X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, &now) &&
                  X509_time_adj_ex(X509_getm_notAfter(certificate), order->days - 1, -1, &now) &&
                  X509_set_pubkey(certificate, made.key) && add_extensions(order, issuer->certificate, certificate) &&
                  X509_sign(certificate, issuer->key, EVP_sha256()) > 0;
    if (!issued)
        return err_set(err, ERR_INTERNAL, 0, "OpenSSL cannot make the certificate \"%s\": %s", order->title,
                       ERR_error_string(ERR_get_error(), NULL));
    *ret_identity = identity_share(&made);
    return 0;
}

static void take_text(BIO *memory, struct buf *out) {
    char *bytes;
    long len = BIO_get_mem_data(memory, &bytes);
    buf_append(out, slice_of(bytes, (size_t)len));
    (void)BIO_reset(memory);
}

void identity_to_pem(const struct identity *identity, struct buf *certificate, struct buf *key) {
    scoped(drop_bio) BIO *memory = BIO_new(BIO_s_mem());
    if (!memory || !PEM_write_bio_X509(memory, identity->certificate)) abort(); /* No memory. */
    take_text(memory, certificate);
    if (!PEM_write_bio_PrivateKey(memory, identity->key, NULL, NULL, 0, NULL, NULL)) abort();
    take_text(memory, key);
}

int identity_from_pem(struct slice pem, struct identity *ret_identity, struct err *err) {
    scoped(drop_bio) BIO *memory = pem.len ? BIO_new_mem_buf(pem.ptr, (int)pem.len) : NULL;
    scoped(identity_free) struct identity found = { 0 };
    if (memory) found.certificate = PEM_read_bio_X509(memory, NULL, NULL, "");
    if (found.certificate) found.key = PEM_read_bio_PrivateKey(memory, NULL, NULL, "");
    bool whole = found.key && X509_check_private_key(found.certificate, found.key) == 1;
    ERR_clear_error();
    if (!whole) return err_set(err, ERR_MALFORMED, 0, "it is not a certificate followed by its key");
    *ret_identity = identity_share(&found);
    return 0;
}
