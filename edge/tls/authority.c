#include "edge/tls/authority.h"

#include "common/base/mem.h"
#include "common/base/text.h"

#include <curl/curl.h>

/* An authority may refuse any nonce, and gives the next with the refusal. */
#define NONCE_TRIES 10

const char *authority_text(const json_t *object, const char *name) {
    return json_string_value(json_object_get(object, name)) ?: "";
}

void authority_answer_free(struct authority_answer *answer) {
    buf_free(&answer->body);
    json_decref(take_ptr(&answer->json));
    free(take_ptr(&answer->location));
}

void authority_forget(struct authority *authority) {
    json_decref(take_ptr(&authority->directory));
    free(take_ptr(&authority->account));
    free(take_ptr(&authority->nonce));
}

static size_t on_bytes(char *bytes, size_t one, size_t len, void *ctx) {
    struct buf *body = ctx;
    if (body->len + len > AUTHORITY_ANSWER_BYTES_MAX) return 0;
    buf_append(body, slice_of(bytes, len));
    return len;
}

static int on_progress(void *ctx, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d) {
    return *((const struct authority *)ctx)->stopping;
}

static void keep_field(CURL *curl, const char *name, char **value) {
    struct curl_header *field;
    if (curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &field) != CURLHE_OK ||
        !text_is_utf8(slice_str(field->value)))
        return;
    free(*value);
    *value = mem_strdup(field->value);
}

static void drop_curl(CURL **curl) { curl_easy_cleanup(*curl); }
static void drop_fields(struct curl_slist **fields) { curl_slist_free_all(*fields); }

/* A GET if there is no body. Returns the status. */
static int transfer(struct authority *authority, const char *url, const char *body, struct authority_answer *answer,
                    struct err *err) {
    authority_answer_free(answer);
    char why[CURL_ERROR_SIZE] = "";
    scoped(drop_fields) struct curl_slist *fields = curl_slist_append(NULL, "Content-Type: application/jose+json");
    scoped(drop_curl) CURL *curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "https");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "bothy/" BOTHY_VERSION);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)AUTHORITY_WAIT_S);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, why);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &answer->body);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, authority);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    if (authority->ca_file[0]) curl_easy_setopt(curl, CURLOPT_CAINFO, authority->ca_file);
    if (body) curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    if (body) curl_easy_setopt(curl, CURLOPT_HTTPHEADER, fields);
    CURLcode rc = curl_easy_perform(curl);
    if (rc != CURLE_OK)
        return err_set(err, ERR_UNAVAILABLE, 0, "cannot ask %.200s (%s)", url, why[0] ? why : curl_easy_strerror(rc));
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    keep_field(curl, "Replay-Nonce", &authority->nonce);
    keep_field(curl, "Location", &answer->location);
    answer->json = json_loads(buf_cstr(&answer->body), 0, NULL);
    return (int)status;
}

static int refused(int status, const struct authority_answer *answer, struct err *err) {
    return err_set(err, ERR_FAILED_PRECONDITION, 0, "the authority answered %d: %s", status,
                   authority_text(answer->json, "detail"));
}

int authority_ask(struct authority *authority, const char *borrowed_url, json_t *payload,
                  struct authority_answer *answer, struct err *err) {
    json_auto_t *taken = payload;
    scoped(drop_mem) char *url = mem_strdup(borrowed_url);
    for (int tries = 1;; tries++) {
        if (!authority->nonce &&
            transfer(authority, authority_text(authority->directory, "newNonce"), NULL, answer, err) < 0)
            return -1;
        scoped(drop_mem) char *nonce = take_ptr(&authority->nonce),
                              *body = papers_sign(authority->key, authority->account, nonce ?: "", url, taken);
        int status = transfer(authority, url, body, answer, err);
        if (status < 0 || status / 100 == 2) return status < 0 ? -1 : 0;
        if (tries == NONCE_TRIES || !strstr(authority_text(answer->json, "type"), ":badNonce"))
            return refused(status, answer, err);
    }
}

int authority_sign_in(struct authority *authority, struct err *err) {
    if (authority->account) return 0;
    authority_forget(authority);
    scoped(authority_answer_free) struct authority_answer answer = { 0 };
    if (transfer(authority, authority->directory_url, NULL, &answer, err) < 0) return -1;
    authority->directory = take_ptr(&answer.json);
    const char *url = authority_text(authority->directory, "newAccount");
    if (!url[0]) return err_set(err, ERR_MALFORMED, 0, "%s is no ACME directory", authority->directory_url);
    json_t *account = json_pack("{sb}", "termsOfServiceAgreed", true);
    if (authority->email[0]) json_object_set_new(account, "contact", json_pack("[s+]", "mailto:", authority->email));
    if (authority_ask(authority, url, account, &answer, err) < 0) return -1;
    authority->account = take_ptr(&answer.location);
    return authority->account ? 0 : err_set(err, ERR_MALFORMED, 0, "the authority did not say where the account is");
}
