#include "edge/tls/papers.h"

#include "common/base/mem.h"
#include "common/crypto.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#define COORDINATE_BYTES 32
#define ACME_IDENTIFIER_OID "1.3.6.1.5.5.7.1.31"
#define ANSWER_LIFE_S 86400

static void require(bool done) {
    if (!done) abort();
}

static char *encode(struct slice bytes) {
    scoped(buf_free) struct buf text = { 0 };
    base64_encode_url(bytes, &text);
    return mem_strdup(buf_cstr(&text));
}

static char *encode_json(const json_t *json) {
    scoped(drop_mem) char *text = json ? json_dumps(json, JSON_COMPACT | JSON_SORT_KEYS) : NULL;
    return encode(slice_str(text ?: ""));
}

/* ---- Keys ---- */

EVP_PKEY *papers_new_key(void) {
    EVP_PKEY *key = EVP_EC_gen("P-256");
    require(key);
    return key;
}

EVP_PKEY *papers_read_key(struct slice pem) {
    BIO *memory = BIO_new_mem_buf(pem.ptr ?: (const uint8_t *)"", (int)pem.len);
    EVP_PKEY *key = PEM_read_bio_PrivateKey(memory, NULL, NULL, "");
    BIO_free(memory);
    char curve[32] = "";
    if (key) (void)EVP_PKEY_get_group_name(key, curve, sizeof curve, NULL);
    ERR_clear_error();
    if (strcmp(curve, SN_X9_62_prime256v1) == 0) return key;
    EVP_PKEY_free(key);
    return NULL;
}

void papers_write_key(EVP_PKEY *key, struct buf *out) {
    BIO *memory = BIO_new(BIO_s_mem());
    require(memory && PEM_write_bio_PrivateKey(memory, key, NULL, NULL, 0, NULL, NULL));
    char *bytes;
    long len = BIO_get_mem_data(memory, &bytes);
    buf_append(out, slice_of(bytes, (size_t)len));
    BIO_free(memory);
}

static char *coordinate(EVP_PKEY *key, const char *which) {
    BIGNUM *number = NULL;
    uint8_t bytes[COORDINATE_BYTES];
    require(EVP_PKEY_get_bn_param(key, which, &number) && BN_bn2binpad(number, bytes, sizeof bytes) > 0);
    BN_free(number);
    return encode(slice_of(bytes, sizeof bytes));
}

static json_t *public_key(EVP_PKEY *key) {
    scoped(drop_mem) char *x = coordinate(key, OSSL_PKEY_PARAM_EC_PUB_X),
                          *y = coordinate(key, OSSL_PKEY_PARAM_EC_PUB_Y);
    return json_pack("{ss ss ss ss}", "crv", "P-256", "kty", "EC", "x", x, "y", y);
}

/* ---- Requests ---- */

/* JWS wants the two numbers side by side, where OpenSSL gives DER. */
static char *signature_of(EVP_PKEY *key, const char *text) {
    uint8_t der[128], pair[2 * COORDINATE_BYTES];
    size_t len = sizeof der;
    EVP_MD_CTX *signing = EVP_MD_CTX_new();
    require(signing && EVP_DigestSignInit(signing, NULL, EVP_sha256(), NULL, key) == 1 &&
            EVP_DigestSign(signing, der, &len, (const uint8_t *)text, strlen(text)) == 1);
    EVP_MD_CTX_free(signing);
    ECDSA_SIG *numbers = d2i_ECDSA_SIG(NULL, &(const uint8_t *){ der }, (long)len);
    require(numbers && BN_bn2binpad(ECDSA_SIG_get0_r(numbers), pair, COORDINATE_BYTES) > 0 &&
            BN_bn2binpad(ECDSA_SIG_get0_s(numbers), pair + COORDINATE_BYTES, COORDINATE_BYTES) > 0);
    ECDSA_SIG_free(numbers);
    return encode(slice_of(pair, sizeof pair));
}

char *papers_sign(EVP_PKEY *key, const char *account, const char *nonce, const char *url, const json_t *payload) {
    json_auto_t *header = json_pack("{ss ss ss so}", "alg", "ES256", "nonce", nonce, "url", url,
                                    account ? "kid" : "jwk", account ? json_string(account) : public_key(key));
    scoped(drop_mem) char *head = encode_json(header), *body = encode_json(payload),
                          *both = mem_printf("%s.%s", head, body), *signature = signature_of(key, both);
    return mem_printf("{\"protected\":\"%s\",\"payload\":\"%s\",\"signature\":\"%s\"}", head, body, signature);
}

static X509_EXTENSION *alternative_name(const char *name) {
    scoped(drop_mem) char *value = mem_printf("critical,DNS:%s", name); /* Critical, as there is no subject. */
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, NULL, NID_subject_alt_name, value);
    require(extension);
    return extension;
}

char *papers_request(EVP_PKEY *key, const char *name) {
    X509_REQ *request = X509_REQ_new();
    STACK_OF(X509_EXTENSION) *extensions = sk_X509_EXTENSION_new_null();
    uint8_t *der = NULL;
    require(request && extensions && sk_X509_EXTENSION_push(extensions, alternative_name(name)) &&
            X509_REQ_add_extensions(request, extensions) && X509_REQ_set_pubkey(request, key) &&
            X509_REQ_sign(request, key, EVP_sha256()) > 0);
    int len = i2d_X509_REQ(request, &der);
    require(len > 0);
    char *text = encode(slice_of(der, (size_t)len));
    OPENSSL_free(der);
    sk_X509_EXTENSION_pop_free(extensions, X509_EXTENSION_free);
    X509_REQ_free(request);
    return text;
}

/* ---- Challenges ---- */

static void digest(const char *text, uint8_t out[SHA256_BYTES]) {
    require(EVP_Digest(text, strlen(text), out, NULL, EVP_sha256(), NULL));
}

/* Of the token joined to the key's thumbprint (RFC 7638). */
static void digest_answer(EVP_PKEY *key, const char *token, uint8_t out[SHA256_BYTES]) {
    json_auto_t *described = public_key(key);
    scoped(drop_mem) char *text = json_dumps(described, JSON_COMPACT | JSON_SORT_KEYS);
    digest(text, out);
    scoped(drop_mem) char *thumbprint = encode(slice_of(out, SHA256_BYTES)),
                          *answer = mem_printf("%s.%s", token, thumbprint);
    digest(answer, out);
}

char *papers_dns_answer(EVP_PKEY *account_key, const char *token) {
    uint8_t answer[SHA256_BYTES];
    digest_answer(account_key, token, answer);
    return encode(slice_of(answer, sizeof answer));
}

static void add_extension(X509 *certificate, X509_EXTENSION *extension) {
    require(extension && X509_add_ext(certificate, extension, -1));
    X509_EXTENSION_free(extension);
}

struct identity papers_tls_answer(EVP_PKEY *account_key, const char *token, const char *name) {
    uint8_t answer[2 + SHA256_BYTES] = { V_ASN1_OCTET_STRING, SHA256_BYTES };
    digest_answer(account_key, token, answer + 2);
    struct identity identity = { .certificate = X509_new(), .key = papers_new_key() };
    X509 *certificate = identity.certificate;
    ASN1_OBJECT *kind = OBJ_txt2obj(ACME_IDENTIFIER_OID, 1);
    ASN1_OCTET_STRING *value = ASN1_OCTET_STRING_new();
    require(certificate && kind && value && ASN1_OCTET_STRING_set(value, answer, sizeof answer));
    add_extension(certificate, alternative_name(name));
    add_extension(certificate, X509_EXTENSION_create_by_OBJ(NULL, kind, 1, value));
    ASN1_OBJECT_free(kind);
    ASN1_OCTET_STRING_free(value);
    X509_NAME *subject = X509_get_subject_name(certificate);
    require(X509_set_version(certificate, X509_VERSION_3) && ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1) &&
            X509_NAME_add_entry_by_txt(subject, "CN", MBSTRING_ASC, (const uint8_t *)"ACME challenge", -1, -1, 0) &&
            X509_set_issuer_name(certificate, subject) &&
            X509_gmtime_adj(X509_getm_notBefore(certificate), -ANSWER_LIFE_S) &&
            X509_gmtime_adj(X509_getm_notAfter(certificate), ANSWER_LIFE_S) &&
            X509_set_pubkey(certificate, identity.key) && X509_sign(certificate, identity.key, EVP_sha256()) > 0);
    return identity;
}
