#include "common/base/mem.h"
#include "scratch.h"
#include "tests/unit/unit.h"
#include "tools/cli/local/cluster/certificate.h"
#include "tools/cli/local/cluster/cluster.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <sys/stat.h>

#define DAY_S ((time_t)86400)
#define START ((time_t)1800000000)

static void drop_x509(X509 **certificate) { X509_free(*certificate); }

static X509 *load(const char *path) {
    BIO *file = BIO_new_file(path, "r");
    X509 *certificate = PEM_read_bio_X509(file, NULL, NULL, NULL);
    BIO_free(file);
    assert_non_null(certificate);
    return certificate;
}

static void ensure(time_t now) {
    struct err err;
    (void)mkdir("secrets", 0700);
    assert_ok(certificates_ensure(now, &err), &err);
}

/* OpenSSL's verdict as a strict client, which also checks the host name if one is given. */
static int verify(X509 *certificate, const char *host, time_t now) {
    X509_STORE *store = X509_STORE_new();
    X509_STORE_CTX *context = X509_STORE_CTX_new();
    assert_true(X509_STORE_load_file(store, CA_FILE) && X509_STORE_CTX_init(context, store, certificate, NULL));
    X509_STORE_CTX_set_flags(context, X509_V_FLAG_X509_STRICT);
    X509_STORE_CTX_set_time(context, 0, now);
    assert_true(X509_STORE_CTX_set_purpose(context, X509_PURPOSE_SSL_SERVER) &&
                X509_VERIFY_PARAM_set1_host(X509_STORE_CTX_get0_param(context), host, 0));
    (void)X509_verify_cert(context);
    int verdict = X509_STORE_CTX_get_error(context);
    X509_STORE_CTX_free(context);
    X509_STORE_free(store);
    return verdict;
}

static void edge_is_certified_for_the_api_and_workspaces(void **state) {
    ensure(START);
    scoped(drop_x509) X509 *edge = load(EDGE_CERTIFICATE_FILE);
    assert_int_equal(verify(edge, "localhost", START), X509_V_OK);
    assert_int_equal(verify(edge, "8000-abc.bothy.localhost", START), X509_V_OK);
    assert_int_equal(verify(edge, "other.localhost", START), X509_V_ERR_HOSTNAME_MISMATCH);
}

/* The edge's certificate, signed again with the CA's key for other names. */
static int verify_with_names(const char *names) {
    scoped(drop_x509) X509 *certificate = load(EDGE_CERTIFICATE_FILE);
    X509_EXTENSION_free(X509_delete_ext(certificate, X509_get_ext_by_NID(certificate, NID_subject_alt_name, -1)));
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, NULL, NID_subject_alt_name, names);
    BIO *file = BIO_new_file(CA_KEY_FILE, "r");
    EVP_PKEY *key = PEM_read_bio_PrivateKey(file, NULL, NULL, NULL);
    assert_true(X509_add_ext(certificate, extension, -1) && X509_sign(certificate, key, EVP_sha256()));
    X509_EXTENSION_free(extension);
    EVP_PKEY_free(key);
    BIO_free(file);
    return verify(certificate, NULL, START);
}

static void authority_can_vouch_for_nothing_but_localhost(void **state) {
    ensure(START);
    assert_int_equal(verify_with_names("DNS:app.localhost"), X509_V_OK);
    assert_int_equal(verify_with_names("DNS:example.com"), X509_V_ERR_PERMITTED_VIOLATION);
    assert_int_equal(verify_with_names("DNS:notlocalhost"), X509_V_ERR_PERMITTED_VIOLATION);
    assert_int_equal(verify_with_names("IP:192.0.2.1"), X509_V_ERR_EXCLUDED_VIOLATION);
    assert_int_equal(verify_with_names("IP:2001:db8::1"), X509_V_ERR_EXCLUDED_VIOLATION);
}

static void certificate_is_renewed_only_near_expiry_and_by_the_same_authority(void **state) {
    ensure(START);
    scoped(drop_x509) X509 *ca = load(CA_FILE), *first = load(EDGE_CERTIFICATE_FILE);
    time_t due = START + (CERTIFICATE_DAYS - CERTIFICATE_RENEW_DAYS) * DAY_S;
    assert_true(certificates_are_fresh(due - 2 * DAY_S));
    ensure(due - 2 * DAY_S);
    scoped(drop_x509) X509 *kept = load(EDGE_CERTIFICATE_FILE);
    assert_int_equal(X509_cmp(first, kept), 0);

    assert_false(certificates_are_fresh(due));
    ensure(due);
    scoped(drop_x509) X509 *same_ca = load(CA_FILE), *renewed = load(EDGE_CERTIFICATE_FILE);
    assert_int_equal(X509_cmp(ca, same_ca), 0);
    time_t later = START + (CERTIFICATE_DAYS + 1) * DAY_S;
    assert_int_equal(verify(first, "localhost", later), X509_V_ERR_CERT_HAS_EXPIRED);
    assert_int_equal(verify(renewed, "localhost", later), X509_V_OK);
}

static void lost_authority_is_replaced_with_what_it_signed(void **state) {
    ensure(START);
    assert_int_equal(unlink(CA_KEY_FILE), 0);
    assert_false(certificates_are_fresh(START));
    ensure(START);
    scoped(drop_x509) X509 *edge = load(EDGE_CERTIFICATE_FILE);
    assert_int_equal(verify(edge, "localhost", START), X509_V_OK);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(edge_is_certified_for_the_api_and_workspaces),
        scratch_test(authority_can_vouch_for_nothing_but_localhost),
        scratch_test(certificate_is_renewed_only_near_expiry_and_by_the_same_authority),
        scratch_test(lost_authority_is_replaced_with_what_it_signed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
