#include "scheduler/worker/image/registry.h"

#include "common/base/text.h"
#include "common/crypto.h"
#include "proto/egress/law.h"
#include "proto/egress/own.h"
#include "scheduler/worker/read/oci.h"

#include <curl/curl.h>
#include <strings.h>
#include <sys/socket.h>

#define CONNECT_S 20L
#define SILENCE_S 60L
#define REDIRECTS_MAX 5
#define TRIES_MAX 3
#define RETRY_MS 1000
#define SMALL_BYTES_MAX (64 * KIB) /* Of a token's answer, or an error's. */
#define ACCEPT \
    "Accept: application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, " \
    "application/vnd.docker.distribution.manifest.list.v2+json, " \
    "application/vnd.docker.distribution.manifest.v2+json, */*;q=0.1"

struct registry {
    struct job *job;
    const struct reference *reference;
    CURL *curl;
    struct law *law;
    struct borders borders;
    char *origin; /* "https://HOST[:PORT]/" */
    bool is_plain;
    char *basic, *authorization; /* Headers, or NULL: with the project's login, and what the registry has asked for. */
    struct digest claimed;
};

/* One request, with no redirect. */
struct request {
    struct registry *registry;
    const char *url, *authorization;
    struct spool *spool; /* For the body of a 200. Any other, or any if this is NULL, goes to `small`. */
    uint64_t bytes_max;
    struct buf small;
    long status;
    char host[REFERENCE_NAME_CHARS_MAX + 1];
    struct err failure; /* That of a callback. */
};

static void request_free(struct request *request) { buf_free(&request->small); }

/* ---- What may be dialled ---- */

static int judge(struct request *request, const struct address *address, uint16_t port) {
    struct address literal;
    struct target target = { address_parse(request->host, &literal) ? "" : request->host, address, port };
    if (!target.name[0] && !address) target.address = &literal;
    struct verdict verdict = law_judge(request->registry->law, &request->registry->borders, target);
    if (verdict.outcome == OUTCOME_ALLOWED) return 0;
    return err_set(&request->failure, ERR_PERMISSION_DENIED, 0, "%s cannot be reached: %s", request->host, verdict.why);
}

/* The address is judged as it is dialled, so no second look-up can change it. */
static curl_socket_t open_socket(void *request, curlsocktype purpose, struct curl_sockaddr *to) {
    struct address address;
    uint16_t port;
    if (!address_from_socket(&to->addr, &address, &port) || judge(request, &address, port) < 0) return CURL_SOCKET_BAD;
    return socket(to->family, to->socktype | SOCK_CLOEXEC, to->protocol);
}

/* Before its name is looked up, which would itself tell that name's servers something. */
static int judge_url(struct request *request, struct err *err) {
    CURLU *parsed = curl_url();
    char *host = NULL, *port = NULL;
    bool is_web =
        text_after(request->url, "https://") || (request->registry->is_plain && text_after(request->url, "http://"));
    int rc = is_web && curl_url_set(parsed, CURLUPART_URL, request->url, CURLU_DISALLOW_USER) == CURLUE_OK &&
                     curl_url_get(parsed, CURLUPART_HOST, &host, 0) == CURLUE_OK &&
                     curl_url_get(parsed, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) == CURLUE_OK
                 ? 0
                 : err_set(&request->failure, ERR_PERMISSION_DENIED, 0,
                           "the registry points to an address that is not HTTPS");
    if (rc == 0) {
        text_copy(request->host, host + (*host == '['));
        request->host[strcspn(request->host, "]")] = '\0';
        size_t len = strlen(request->host);
        if (len && request->host[len - 1] == '.') request->host[len - 1] = '\0';
        text_lower(request->host);
        rc = judge(request, NULL, (uint16_t)strtoul(port, NULL, 10));
    }
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(parsed);
    return rc < 0 ? (*err = request->failure, -1) : 0;
}

static int draw_borders(struct registry *registry, const Bothy__Internal__V1__Cluster *cluster, struct err *err) {
    struct borders *borders = &registry->borders;
    struct rule rule;
    MAP_FOREACH(entry, &worker_settings(registry->job->worker)->open)
        if (rule_parse(entry->key, RULE_RANGE, &rule, err) == 0) rules_add(&borders->open, rule);
    if (rules_parse(cluster->addresses, cluster->n_addresses, RULE_RANGE, &borders->cluster, err) < 0) return -1;
    return rules_add_own_addresses(&borders->own, err);
}

/* ---- Requests ---- */

static size_t on_bytes(char *bytes, size_t one, size_t len, void *ctx) {
    struct request *request = ctx;
    curl_easy_getinfo(request->registry->curl, CURLINFO_RESPONSE_CODE, &request->status);
    if (request->status != 200 || !request->spool) {
        if (request->small.len + len > SMALL_BYTES_MAX) return 0;
        buf_append(&request->small, slice_of(bytes, len));
        return len;
    }
    if (request->spool->next.size_bytes + len <= request->bytes_max)
        return spool_write(request->spool, slice_of(bytes, len), &request->failure) < 0 ? 0 : len;
    err_set(&request->failure, ERR_DATA_LOSS, 0, "the registry has sent more than %s, which is all that was expected",
            text_size(request->bytes_max).text);
    return 0;
}

static int on_progress(void *job, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d) {
    return ((struct job *)job)->is_cancelled;
}

static CURLcode perform(struct request *request) {
    CURL *curl = request->registry->curl;
    const char *ca_file = worker_settings(request->registry->job->worker)->registry_ca_file;
    struct curl_slist *headers = curl_slist_append(NULL, ACCEPT);
    if (request->authorization) headers = curl_slist_append(headers, request->authorization);
    curl_easy_setopt(curl, CURLOPT_URL, request->url);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "bothy/" BOTHY_VERSION);
    if (ca_file[0]) curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_S);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, SILENCE_S);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, request);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, request);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, request->registry->job);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    CURLcode code = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &request->status);
    curl_slist_free_all(headers);
    return code;
}

static int send_request(struct request *request, struct err *err) {
    request->failure = (struct err){ 0 };
    buf_free(&request->small);
    if (request->spool) spool_discard(request->spool);
    if (judge_url(request, err) < 0) return -1;
    CURLcode code = perform(request);
    if (code == CURLE_OK || (code == CURLE_WRITE_ERROR && request->status != 200)) return 0;
    if (request->failure.reason) return *err = request->failure, -1;
    if (code == CURLE_PEER_FAILED_VERIFICATION)
        return err_set(err, ERR_UNTRUSTED_CERTIFICATE, 0,
                       "the certificate of %s is not trusted; the operator can add its authority", request->host);
    return err_set(err, ERR_UNAVAILABLE, 0, "%s: %s", request->host, curl_easy_strerror(code));
}

static const char *header(const struct registry *registry, const char *name) {
    struct curl_header *found;
    return curl_easy_header(registry->curl, name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value : "";
}

/* Credentials go only where the request first did. */
static int follow(struct request *request, const char *url, const char *origin, const char *authorization,
                  struct err *err) {
    scoped(drop_mem) char *at = mem_strdup(url);
    for (int count = 0; count <= REDIRECTS_MAX; count++) {
        request->url = at;
        request->authorization = count == 0 || (origin && text_after(at, origin)) ? authorization : NULL;
        const char *next = NULL;
        if (send_request(request, err) < 0) return -1;
        curl_easy_getinfo(request->registry->curl, CURLINFO_REDIRECT_URL, &next);
        if (request->status / 100 != 3 || !next) return 0;
        free(at);
        at = mem_strdup(next);
    }
    return err_set(err, ERR_FAILED_PRECONDITION, 0, "the registry redirects over %d times", REDIRECTS_MAX);
}

/* ---- Signing in ---- */

static int refuse_login(const struct registry *registry, struct err *err) {
    const char *host = registry->reference->host;
    if (registry->basic)
        return err_set(err, ERR_PERMISSION_DENIED, 0,
                       "%s has no such image for the project's login, or refuses that; check both", host);
    return err_set(
        err, ERR_PERMISSION_DENIED, 0,
        "%s has no such image, or wants a login; give it one with `bothy secret set NAME --host %s --basic-user USER`",
        host, host);
}

static void add_query(struct registry *registry, struct buf *url, const char *key, const char *value) {
    char *escaped = value ? curl_easy_escape(registry->curl, value, 0) : NULL;
    if (escaped) buf_printf(url, "%c%s=%s", strchr(buf_cstr(url), '?') ? '&' : '?', key, escaped);
    curl_free(escaped);
}

static int fetch_token(struct registry *registry, const char *challenge, struct err *err) {
    scoped(drop_mem) char *realm = oci_challenge_parameter(challenge, "realm"),
                          *service = oci_challenge_parameter(challenge, "service"),
                          *scope = mem_printf("repository:%s:pull", registry->reference->path);
    scoped(buf_free) struct buf url = { 0 };
    buf_printf(&url, "%s", realm ?: "");
    add_query(registry, &url, "service", service);
    add_query(registry, &url, "scope", scope);
    scoped(request_free) struct request request = { registry };
    if (follow(&request, buf_cstr(&url), NULL, registry->basic, err) < 0) return -1;
    if (request.status == 401 || request.status == 403) return refuse_login(registry, err);
    json_auto_t *answer = request.status == 200 ? oci_parse(buf_slice(&request.small), "it", err) : NULL;
    const char *token = json_string_value(json_object_get(answer, "token") ?: json_object_get(answer, "access_token"));
    if (!token || token[strcspn(token, "\r\n")])
        return err_set(err, ERR_UNAVAILABLE, 0, "%s gave no token for the registry, and answered %ld", request.host,
                       request.status);
    registry->authorization = mem_printf("Authorization: Bearer %s", token);
    return 0;
}

static int sign_in(struct registry *registry, struct err *err) {
    scoped(drop_mem) char *challenge = mem_strdup(header(registry, "www-authenticate"));
    free(take_ptr(&registry->authorization));
    if (strncasecmp(challenge, "bearer ", strlen("bearer ")) == 0) return fetch_token(registry, challenge, err);
    if (!registry->basic) return refuse_login(registry, err);
    registry->authorization = mem_strdup(registry->basic);
    return 0;
}

static int explain(const struct registry *registry, struct request *request, struct err *err) {
    if (request->status == 401 || request->status == 403) return refuse_login(registry, err);
    if (request->status == 404)
        return err_set(err, ERR_IMAGE_NOT_FOUND, 0, "%s does not have it; check the name and the tag",
                       registry->reference->host);
    json_auto_t *answer = oci_parse(buf_slice(&request->small), "it", err);
    const char *message =
        json_string_value(json_object_get(json_array_get(json_object_get(answer, "errors"), 0), "message"));
    return err_set(err, request->status >= 500 || request->status == 429 ? ERR_UNAVAILABLE : ERR_FAILED_PRECONDITION, 0,
                   "%s answered %ld%s%.200s", request->host, request->status, message ? ": " : "", message ?: "");
}

/* Only the registry itself may ask for the login, and not some host that it has redirected to. */
static int get_once(struct registry *registry, struct request *request, const char *url, struct err *err) {
    if (follow(request, url, registry->origin, registry->authorization, err) < 0) return -1;
    const char *answered = NULL;
    curl_easy_getinfo(registry->curl, CURLINFO_EFFECTIVE_URL, &answered);
    if (request->status == 401 && answered && text_after(answered, registry->origin) &&
        (sign_in(registry, err) < 0 || follow(request, url, registry->origin, registry->authorization, err) < 0))
        return -1;
    text_copy(registry->claimed.text, header(registry, "docker-content-digest"));
    return request->status == 200 ? 0 : explain(registry, request, err);
}

int registry_get(struct registry *registry, const char *kind, const char *name, uint64_t bytes_max, struct spool *spool,
                 struct content *ret_content, struct err *err) {
    scoped(drop_mem) char *url = mem_printf("%sv2/%s/%s/%s", registry->origin, registry->reference->path, kind, name);
    scoped(request_free) struct request request = { registry, .spool = spool, .bytes_max = bytes_max };
    for (int tries = 1; get_once(registry, &request, url, err) < 0; tries++)
        if (err->reason != ERR_UNAVAILABLE || tries == TRIES_MAX ||
            job_pause(registry->job, (uint64_t)tries * RETRY_MS, err) < 0)
            return -1;
    *ret_content = spool_finish(spool);
    return 0;
}

const char *registry_claimed_digest(const struct registry *registry) { return registry->claimed.text; }

struct registry *registry_open(struct job *job, const struct reference *reference, struct err *err) {
    const char *host = reference->host, *colon = strrchr(host, ':');
    scoped(drop_mem) char *with_port = mem_printf("%s%s", host, colon && !strchr(colon, ']') ? "" : ":443");
    Question question = QUESTION_INIT;
    question.registry = with_port;
    const Answer *answer = job_find(job, question, err);
    if (!answer) return NULL;
    Bothy__V1__EgressPolicy policy = BOTHY__V1__EGRESS_POLICY__INIT;
    policy.n_allow = 1;
    policy.allow = (char *[]){ "public" };
    Terms terms = BOTHY__INTERNAL__V1__TERMS__INIT;
    terms.policy = &policy;
    terms.n_bounds = answer->n_bounds;
    terms.bounds = answer->bounds;
    scoped(buf_free) struct buf basic = { 0 };
    base64_encode(slice_str(answer->login), &basic);
    bool is_plain = map_get(&worker_settings(job->worker)->plain_http_registries, host);
    scoped(registry_close) struct registry *registry = mem_new(struct registry);
    *registry = (struct registry){
        job,
        reference,
        curl_easy_init(),
        law_new(&terms),
        .origin = mem_printf("http%s://%s/", is_plain ? "" : "s",
                             text_equal(host, REFERENCE_HUB) ? "registry-1." REFERENCE_HUB : host),
        .is_plain = is_plain,
        .basic = basic.len ? mem_printf("Authorization: Basic %s", buf_cstr(&basic)) : NULL,
    };
    if (!registry->curl) abort(); /* Out of memory. */
    return draw_borders(registry, answer->cluster, err) < 0 ? NULL : take_ptr(&registry);
}

void registry_close(struct registry **variable) {
    scoped(drop_mem) struct registry *registry = take_ptr(variable);
    if (!registry) return;
    curl_easy_cleanup(registry->curl);
    law_free(registry->law);
    rules_free(&registry->borders.own);
    rules_free(&registry->borders.cluster);
    rules_free(&registry->borders.open);
    free(registry->origin);
    free(registry->basic);
    free(registry->authorization);
}
