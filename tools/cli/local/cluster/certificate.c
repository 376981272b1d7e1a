#include "tools/cli/local/cluster/certificate.h"

#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/crypto.h"
#include "common/net/tls.h"
#include "tools/cli/local/cluster/cluster.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#define DAY_S 86400

struct extension {
    int nid;
    const char *value;
};

static const struct kind {
    const char *title, *certificate_file, *key_file;
    int days;
    struct extension extensions[8];
} authority = {
    "bothy local CA", CA_FILE, CA_KEY_FILE, 20 * 365,
    {
        { NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
        { NID_key_usage, "critical,keyCertSign" },
        { NID_ext_key_usage, "serverAuth" },
        /* A kind of name that is not mentioned is not limited, so every IP address must be excluded. */
        { NID_name_constraints, "critical,permitted;DNS:localhost,excluded;IP:0.0.0.0/0.0.0.0,excluded;IP:::/::" },
        { NID_subject_key_identifier, "hash" },
    },
}, server = {
    "bothy edge", EDGE_CERTIFICATE_FILE, EDGE_TLS_KEY_FILE, CERTIFICATE_DAYS,
    {
        { NID_basic_constraints, "critical,CA:FALSE" },
        { NID_key_usage, "critical,digitalSignature" },
        { NID_ext_key_usage, "serverAuth" },
        { NID_subject_alt_name, "DNS:localhost,DNS:*." WORKSPACE_DOMAIN },
        { NID_subject_key_identifier, "hash" },
        { NID_authority_key_identifier, "keyid:always" },
    },
};

static void drop_bio(BIO **bio) { BIO_free(*bio); }

/* `issuer` may be `identity` itself. */
static bool load_fresh(const struct kind *kind, const struct identity *issuer, time_t now, struct identity *identity) {
    scoped(drop_bio) BIO *certificate = BIO_new_file(kind->certificate_file, "r");
    scoped(drop_bio) BIO *key = BIO_new_file(kind->key_file, "r");
    if (certificate) identity->certificate = PEM_read_bio_X509(certificate, NULL, NULL, NULL);
    if (key) identity->key = PEM_read_bio_PrivateKey(key, NULL, NULL, "");
    time_t soon = now + (time_t)CERTIFICATE_RENEW_DAYS * DAY_S;
    bool fresh = identity->certificate && identity->key &&
                 X509_check_private_key(identity->certificate, identity->key) == 1 &&
                 X509_verify(identity->certificate, issuer->key) == 1 &&
                 X509_cmp_time(X509_get0_notBefore(identity->certificate), &now) < 0 &&
                 X509_cmp_time(X509_get0_notAfter(identity->certificate), &soon) > 0;
    ERR_clear_error();
    return fresh;
}

static bool add_extensions(const struct kind *kind, X509 *issuer, X509 *certificate) {
    X509V3_CTX context = { 0 };
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    for (const struct extension *wanted = kind->extensions; wanted->value; wanted++) {
        X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, wanted->nid, wanted->value);
        bool added = extension && X509_add_ext(certificate, extension, -1);
        X509_EXTENSION_free(extension);
        if (!added) return false;
    }
    return true;
}

static bool issue(const struct kind *kind, const struct identity *issuer, time_t now, struct identity *identity) {
    identity_free(identity);
    X509 *certificate = identity->certificate = X509_new();
    identity->key = EVP_EC_gen("P-256");
    uint64_t serial;
    crypto_random(&serial, sizeof serial);
    /* Trust stores tell authorities apart by name. The spaces keep it from being read as a host name. */
    char tag[9];
    crypto_random_word(tag, sizeof tag - 1);
    scoped(drop_mem) char *name = mem_printf("%s %s", kind->title, tag);
    return certificate && identity->key && X509_set_version(certificate, X509_VERSION_3) &&
           ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) &&
           X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC, (uint8_t *)name, -1, -1,
                                      0) &&
           X509_set_issuer_name(certificate, X509_get_subject_name(issuer->certificate)) &&
           /* From yesterday, for clocks that lag. */
           X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, &now) &&
           X509_time_adj_ex(X509_getm_notAfter(certificate), kind->days - 1, -1, &now) &&
           X509_set_pubkey(certificate, identity->key) && add_extensions(kind, issuer->certificate, certificate) &&
           X509_sign(certificate, issuer->key, EVP_sha256()) > 0;
}

static int save(const char *path, BIO *memory, mode_t mode, struct err *err) {
    char *bytes;
    long len = BIO_get_mem_data(memory, &bytes);
    return fs_replace(AT_FDCWD, path, slice_of(bytes, (size_t)len), mode, err);
}

static int ensure(const struct kind *kind, const struct identity *issuer, time_t now, struct identity *identity,
                  struct err *err) {
    if (load_fresh(kind, issuer, now, identity)) return 0;
    scoped(drop_bio) BIO *certificate = BIO_new(BIO_s_mem());
    scoped(drop_bio) BIO *key = BIO_new(BIO_s_mem());
    if (!certificate || !key || !issue(kind, issuer, now, identity) ||
        !PEM_write_bio_X509(certificate, identity->certificate) ||
        !PEM_write_bio_PrivateKey(key, identity->key, NULL, NULL, 0, NULL, NULL))
        return err_set(err, ERR_INTERNAL, 0, "OpenSSL cannot make %s: %s", kind->certificate_file,
                       ERR_error_string(ERR_get_error(), NULL));
    if (save(kind->key_file, key, 0400, err) < 0) return -1;
    return save(kind->certificate_file, certificate, 0644, err);
}

bool certificates_are_fresh(time_t now) {
    scoped(identity_free) struct identity ca = { 0 }, edge = { 0 };
    return load_fresh(&authority, &ca, now, &ca) && load_fresh(&server, &ca, now, &edge);
}

int certificates_ensure(time_t now, struct err *err) {
    scoped(identity_free) struct identity ca = { 0 }, edge = { 0 };
    return ensure(&authority, &ca, now, &ca, err) < 0 ? -1 : ensure(&server, &ca, now, &edge, err);
}
