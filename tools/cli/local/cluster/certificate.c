#include "tools/cli/local/cluster/certificate.h"

#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/net/issue.h"
#include "tools/cli/local/cluster/cluster.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#define DAY_S 86400

static const struct kind {
    const char *certificate_file, *key_file;
    struct certificate_order order;
} authority = {
    CA_FILE,
    CA_KEY_FILE,
    { "bothy local CA", 20 * 365, {
        { NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
        { NID_key_usage, "critical,keyCertSign" },
        { NID_ext_key_usage, "serverAuth" },
        /* A kind of name that is not mentioned is not limited, so every IP address must be excluded. */
        { NID_name_constraints, "critical,permitted;DNS:localhost,excluded;IP:0.0.0.0/0.0.0.0,excluded;IP:::/::" },
        { NID_subject_key_identifier, "hash" },
    } },
}, server = {
    EDGE_CERTIFICATE_FILE,
    EDGE_TLS_KEY_FILE,
    { "bothy edge", CERTIFICATE_DAYS, {
        { NID_basic_constraints, "critical,CA:FALSE" },
        { NID_key_usage, "critical,digitalSignature" },
        { NID_ext_key_usage, "serverAuth" },
        { NID_subject_alt_name, "DNS:localhost,DNS:*." WORKSPACE_DOMAIN },
        { NID_subject_key_identifier, "hash" },
        { NID_authority_key_identifier, "keyid:always" },
    } },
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

static int ensure(const struct kind *kind, const struct identity *issuer, time_t now, struct identity *identity,
                  struct err *err) {
    if (load_fresh(kind, issuer, now, identity)) return 0;
    identity_free(identity);
    if (identity_issue(&kind->order, issuer == identity ? NULL : issuer, now, identity, err) < 0) return -1;
    scoped(buf_free) struct buf certificate = { 0 }, key = { 0 };
    identity_to_pem(identity, &certificate, &key);
    if (fs_replace(AT_FDCWD, kind->key_file, buf_slice(&key), 0400, err) < 0) return -1;
    return fs_replace(AT_FDCWD, kind->certificate_file, buf_slice(&certificate), 0644, err);
}

bool certificates_are_fresh(time_t now) {
    scoped(identity_free) struct identity ca = { 0 }, edge = { 0 };
    return load_fresh(&authority, &ca, now, &ca) && load_fresh(&server, &ca, now, &edge);
}

int certificates_ensure(time_t now, struct err *err) {
    scoped(identity_free) struct identity ca = { 0 }, edge = { 0 };
    return ensure(&authority, &ca, now, &ca, err) < 0 ? -1 : ensure(&server, &ca, now, &edge, err);
}
