#include "scheduler/webhook/post.h"

#include "common/base/buf.h"
#include "common/base/clock.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/crypto.h"
#include "common/thread.h"
#include "proto/egress/address.h"
#include "proto/egress/rule.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

static void drop_url(CURLU **url) { curl_url_cleanup(*url); }

int post_check_url(const char *url, struct err *err) {
    scoped(drop_url) CURLU *parsed = curl_url();
    bool is_web = text_after(url, "https://") || text_after(url, "http://");
    if (is_web && strlen(url) <= WEBHOOK_URL_BYTES_MAX &&
        curl_url_set(parsed, CURLUPART_URL, url, CURLU_DISALLOW_USER) == CURLUE_OK)
        return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0,
                   "`url` must be like https://example.com/hook, with no user or password, in at most %d bytes",
                   WEBHOOK_URL_BYTES_MAX);
}

/* The length in bits of the narrowest of those that holds it, or -1. */
static int narrowest(const struct map *ranges, struct target target) {
    int bits = -1;
    struct rule rule;
    MAP_FOREACH(entry, ranges)
        if (rule_parse(entry->key, RULE_RANGE, &rule, &(struct err){ 0 }) == 0 && rule_allows(&rule, target))
            bits = MAX(bits, rule.range.bits);
    return bits;
}

struct dial {
    const struct post *post;
    const char *refusal;
};

/* The address is judged as it is dialled, so no second look-up can change it. As for egress, only a range at least as
 * narrow as the one that closes it opens it. */
static curl_socket_t open_socket(void *ctx, curlsocktype purpose, struct curl_sockaddr *to) {
    struct dial *dial = ctx;
    struct address address;
    struct target target = { "", &address };
    if (!address_from_socket(&to->addr, &address, &target.port)) return CURL_SOCKET_BAD;
    int closed = MAX(address_closed_by(address), narrowest(dial->post->own, target)),
        opened = narrowest(dial->post->open, target);
    if (closed > opened)
        dial->refusal = "its address is private, local or the cluster's own, and only the operator can open it";
    else if (opened < 0 && !text_after(dial->post->url, "https://"))
        dial->refusal = "plain HTTP goes only to addresses that the operator has opened; use https";
    else
        return socket(to->family, to->socktype | SOCK_CLOEXEC, to->protocol);
    return CURL_SOCKET_BAD;
}

static struct curl_slist *make_headers(const struct post *post) {
    int64_t now_s = clock_wall_us() / US_PER_S;
    scoped(buf_free) struct buf key = { 0 }, signature = { 0 };
    scoped(drop_mem) char *signed_text = mem_printf("%s.%" PRId64 ".%s", post->event_id, now_s, post->body),
                          *id = mem_printf("webhook-id: %s", post->event_id),
                          *time = mem_printf("webhook-timestamp: %" PRId64, now_s);
    (void)base64_decode(slice_str(post->secret + strlen(WEBHOOK_SECRET_PREFIX)), &key);
    struct sha256 mac = crypto_hmac(buf_slice(&key), slice_str(signed_text));
    buf_printf(&signature, "webhook-signature: v1,");
    base64_encode(slice_of(mac.bytes, sizeof mac.bytes), &signature);
    const char *lines[] = { "content-type: application/json", "Expect:", id, time, buf_cstr(&signature) };
    struct curl_slist *headers = NULL;
    for (size_t i = 0; i < COUNT_OF(lines); i++) headers = curl_slist_append(headers, lines[i]);
    return headers;
}

static size_t hang_up(char *bytes, size_t one, size_t len, void *ctx) { return 0; } /* The status is all that counts. */
static int on_progress(void *ctx, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d) {
    return thread_is_cancelled();
}

int post_send(const struct post *post, struct err *err) {
    struct dial dial = { post };
    struct curl_slist *headers = make_headers(post);
    CURL *curl = curl_easy_init();
    if (!curl) abort(); /* Out of memory. */
    curl_easy_setopt(curl, CURLOPT_URL, post->url);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, post->body);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "bothy/" BOTHY_VERSION);
    if (post->ca_file[0]) curl_easy_setopt(curl, CURLOPT_CAINFO, post->ca_file);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)WEBHOOK_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, &dial);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, hang_up);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    CURLcode code = curl_easy_perform(curl);
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);
    if (status / 100 == 2) return 0;
    if (status >= 200) return err_set(err, ERR_UNAVAILABLE, 0, "it answered %ld", status);
    return err_set(err, ERR_UNAVAILABLE, 0, "%s",
                   code == CURLE_COULDNT_CONNECT && dial.refusal ? dial.refusal : curl_easy_strerror(code));
}
