/* Which requests are E2B's, whose token each has, and how a failure is told. */
#include "edge/e2b/e2b.h"

#include "edge/api/envelope.h"
#include "edge/api/failure.h"
#include "edge/e2b/ask.h"
#include "edge/e2b/proof.h"
#include "edge/e2b/url.h"
#include "edge/proxy/credential.h"

#include <sys/param.h>

#define PATH_PREFIX "/e2b"
#define DAEMON_PORT 49983
#define INTERPRETER_PORT 49999
#define BODY_BYTES_MAX (2 * MIB)

static int refuse_secrets(struct ask *ask) {
    return REFUSE(ask, UNIMPLEMENTED,
                  "bothy does not serve E2B's secrets; put the value in a network rule, or use `bothy secret set`");
}

static const struct endpoint refusals[] = {
    { "GET", "/secrets", refuse_secrets },      { "POST", "/secrets", refuse_secrets },
    { "GET", "/secrets/*", refuse_secrets },    { "POST", "/secrets/*", refuse_secrets },
    { "DELETE", "/secrets/*", refuse_secrets }, { 0 },
};

static const struct endpoint *const control[] = { sandbox_endpoints,  listing_endpoints, template_endpoints,
                                                  snapshot_endpoints, build_endpoints,   volume_endpoints,
                                                  content_endpoints,  refusals,          NULL };
static const struct endpoint *const inside[] = { process_endpoints, file_endpoints, transfer_endpoints, code_endpoints,
                                                 NULL };

struct arrival {
    const struct endpoint *endpoint;
    bool is_inside;
    char sandbox[WORD_BYTES_MAX], words[2][WORD_BYTES_MAX];
};

/* ---- Failures ---- */

/* Its token goes with it. */
static bool has_sandbox_gone(const struct forward_targets *targets, const struct arrival *arrival,
                             const struct err *err) {
    if (!arrival->is_inside || !arrival->sandbox[0]) return false;
    if (err->reason == ERR_UNAUTHENTICATED)
        return !catalog_workspace(directory_catalog(targets->directory), arrival->sandbox);
    return err->reason == ERR_WORKSPACE_NOT_FOUND || err->reason == ERR_WORKSPACE_NOT_RUNNING ||
           err->reason == ERR_ABORTED || err->reason == ERR_TOKEN_REVOKED;
}

static int status_of(const struct err *err) {
    switch (err->reason) {
    case ERR_USER_NOT_FOUND: return 401;
    case ERR_VOLUME_IN_USE: return 409;
    case ERR_TOO_BIG: return 413;
    case ERR_DISK_FULL: return 507;
    default: return failure_status(err);
    }
}

static void reply_failure(const struct forward_targets *targets, const struct arrival *arrival,
                          struct http_exchange *exchange, const struct err *err) {
    bool has_gone = has_sandbox_gone(targets, arrival, err);
    enum manner manner = arrival->endpoint ? arrival->endpoint->manner : PLAIN;
    int status = has_gone ? 502 : status_of(err);
    enum err_code code = has_gone ? CODE_UNAVAILABLE : status == 401 ? CODE_UNAUTHENTICATED : err_code(err->reason);
    const char *message =
        has_gone && err->reason != ERR_WORKSPACE_NOT_RUNNING ? "The sandbox was not found" : err->text;
    json_t *body =
        json_pack("{so ss}", "code", manner >= UNARY ? json_string(err_code_name(code)) : json_integer(status),
                  "message", message);
    scoped(buf_free) struct buf text = { 0 }, frame = { 0 };
    bool is_framed = manner == STREAMED && !has_gone;
    json_append(&text, is_framed ? json_pack("{so}", "error", body) : body);
    envelope_append(&frame, ENVELOPE_END_OF_STREAM, buf_slice(&text));
    struct failure_fields fields = {
        { { "content-type", is_framed ? "application/connect+json" : "application/json" } }, 1
    };
    /* The SDK waits out any Retry-After, which is worth it only for a rate. */
    failure_add_fields(
        &fields,
        &(struct err){ err->reason, .retry_after_ms = err->reason == ERR_RATE_LIMITED ? err->retry_after_ms : 0 });
    http_reply(exchange, is_framed ? 200 : status, (struct http_fields){ fields.items, fields.count },
               buf_slice(is_framed ? &frame : &text));
}

static void fail(struct errand *errand, struct http_exchange *exchange, const struct err *err) {
    const struct arrival *arrival = errand_state(errand);
    if (!errand_has_begun(errand)) return reply_failure(errand_targets(errand), arrival, exchange, err);
    /* Otherwise it breaks off. The SDK then asks whether the sandbox still runs, and says so if it does not. */
    if (arrival->endpoint->manner == STREAMED && err_code(err->reason) != CODE_UNAVAILABLE &&
        !has_sandbox_gone(errand_targets(errand), arrival, err)) {
        scoped(buf_free) struct buf text = { 0 };
        json_append(&text, json_pack("{so}", "error", failure_json(err)));
        envelope_send(exchange, ENVELOPE_END_OF_STREAM, buf_slice(&text));
        http_finish(exchange, HTTP_NO_FIELDS);
    }
    http_close(exchange);
}

/* ---- Running ---- */

static json_t *read_query(const char *path, struct err *err) {
    json_t *query = url_read_query(text_after(strchr(path, '?') ?: "?", "?"));
    if (!query) err_set(err, ERR_INVALID_ARGUMENT, 0, "the query is not text in UTF-8");
    return query;
}

static json_t *read_body(struct errand *errand, enum manner manner, struct err *err) {
    scoped(buf_free) struct buf bytes = { 0 };
    if (manner != RAW && errand_read_body(errand, BODY_BYTES_MAX, &bytes, err) < 0) return NULL;
    struct slice text = buf_slice(&bytes), head;
    size_t len;
    if (manner == STREAMED && (envelope_parse_head(text, &len, err) <= 0 ||
                               !slice_take(&text, ENVELOPE_HEAD_BYTES, &head) || len != text.len))
        return err_set(err, ERR_MALFORMED, 0, "send one message, in Connect's envelope"), NULL;
    json_t *body = text.len ? json_parse_bounded(text, err) : json_object();
    if (!body || json_is_object(body)) return body;
    json_decref(body);
    return err_set(err, ERR_MALFORMED, 0, "the request must be a JSON object"), NULL;
}

/* "Authorization: Basic", with no password. The caller frees it. */
static char *read_user(const struct http_head *head, const json_t *query) {
    scoped(buf_free) struct buf pair = { 0 };
    const char *encoded = text_after(http_field(head->fields, "authorization") ?: "", "Basic ");
    if (json_object_get(query, "signature") || !encoded || !base64_decode(slice_str(encoded), &pair))
        return mem_strdup(text_in(query, "username"));
    const char *text = buf_cstr(&pair);
    return mem_copy(text, strcspn(text, ":"));
}

static int run(struct errand *errand, struct err *err) {
    const struct arrival *arrival = errand_state(errand);
    json_auto_t *query = read_query(errand_head(errand)->path, err);
    json_auto_t *body = query ? read_body(errand, arrival->endpoint->manner, err) : NULL;
    if (!body) return -1;
    scoped(drop_mem) char *user = read_user(errand_head(errand), query);
    struct ask ask = { errand, err, arrival->sandbox, user, { arrival->words[0], arrival->words[1] }, query, body };
    if (arrival->endpoint->run(&ask) < 0) return -1;
    if (arrival->endpoint->manner != STREAMED) return 0;
    scoped(buf_free) struct buf end = { 0 };
    envelope_append(&end, ENVELOPE_END_OF_STREAM, slice_str("{}"));
    errand_begin(errand, "application/connect+json");
    return errand_write(errand, buf_slice(&end), err);
}

/* ---- Arriving ---- */

static int take_words(struct arrival *arrival, const struct slice words[2], struct err *err) {
    for (size_t i = 0; i < COUNT_OF(arrival->words); i++) {
        scoped(drop_mem) char *word = url_decode(words[i], false);
        if (!word || strlen(word) >= WORD_BYTES_MAX)
            return err_set(err, ERR_INVALID_ARGUMENT, 0, "a name in the path is too long, or is not text");
        text_copy(arrival->words[i], word);
    }
    return 0;
}

static int find_endpoint(struct arrival *arrival, const char *verb, const char *path, struct err *err) {
    for (const struct endpoint *const *table = arrival->is_inside ? inside : control; *table; table++) {
        for (const struct endpoint *each = *table; each->verb; each++) {
            struct slice words[2];
            if (!text_equal(each->verb, verb) || !url_match(each->path, path, words)) continue;
            arrival->endpoint = each;
            return take_words(arrival, words, err);
        }
    }
    return err_set(err, ERR_UNIMPLEMENTED, 0, "bothy does not serve E2B's %.10s %.*s; docs/e2b.md lists what it does",
                   verb, (int)MIN(strcspn(path, "?"), 200), path);
}

static int find_token(const struct forward_targets *targets, struct arrival *arrival, const struct http_head *head,
                      struct sha256_hex *ret_hash, struct err *err) {
    const char *key = directory_lasting_key(targets->directory), *path = arrival->endpoint->path;
    if (text_after(path, "/volumecontent/"))
        return proof_of_volume(key, arrival->words[0],
                               admission_bearer(http_field(head->fields, "authorization")) ?: "", ret_hash, err);
    const char *token = !arrival->is_inside ? http_field(head->fields, "x-api-key")
                                            : http_field(head->fields, "x-access-token") ?: http_field(head->fields, CREDENTIAL_FIELD_OF_E2B);
    *ret_hash = admission_hash(token);
    if (token) return 0;
    json_auto_t *query = text_equal(path, "/files") ? read_query(head->path, err) : NULL;
    if (!json_object_get(query, "signature"))
        return err_set(err, ERR_UNAUTHENTICATED, 0,
                       "the request has no token; set E2B_API_KEY to one, as `bothy env --e2b` does");
    const TokenListing *signer = proof_of_signature(directory_catalog(targets->directory), key, arrival->sandbox, query,
                                                    text_equal(head->method, "POST"), clock_wall_us(), err);
    if (!signer) return -1;
    text_copy(ret_hash->text, signer->hash);
    text_copy(arrival->sandbox, signer->workspace_id);
    return 0;
}

/* The path within the protocol, or NULL if the request is not E2B's. */
static const char *recognise(const struct forward_targets *targets, const struct http_head *head,
                             const struct route_host *host, struct arrival *arrival) {
    if (host && !host->target.port) return text_equal(host->label, "api") ? head->path : NULL;
    if (!host && text_after(head->path, PATH_PREFIX "/")) return head->path + strlen(PATH_PREFIX);
    arrival->is_inside = true;
    if (!host) {
        const char *sandbox = http_field(head->fields, "e2b-sandbox-id");
        text_copy(arrival->sandbox, sandbox ?: "");
        return sandbox || text_after(head->path, "/files?") ? head->path : NULL;
    }
    if (host->target.port != DAEMON_PORT && host->target.port != INTERPRETER_PORT) return NULL;
    text_copy(arrival->sandbox, host->target.workspace_id);
    const WorkspaceListing *workspace = catalog_workspace(directory_catalog(targets->directory), arrival->sandbox);
    return catalog_port(workspace, host->target.port) ? NULL : head->path;
}

bool e2b_serve(const struct forward_targets *targets, struct http_exchange *exchange, const struct route_host *host) {
    const struct http_head *head = http_head(exchange);
    struct arrival arrival = { 0 };
    const char *path = recognise(targets, head, host, &arrival);
    if (!path) return false;
    struct sha256_hex hash;
    struct err err;
    if (find_endpoint(&arrival, head->method, path, &err) < 0 || find_token(targets, &arrival, head, &hash, &err) < 0)
        reply_failure(targets, &arrival, exchange, &err);
    else
        errand_start(
            targets->errands, exchange,
            (struct errand_terms){
                .token_hash = hash.text, .run = run, .fail = fail, .state = mem_copy(&arrival, sizeof arrival) });
    return true;
}
