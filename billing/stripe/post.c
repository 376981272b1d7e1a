#include "billing/stripe/post.h"

#include <inttypes.h>
#include <jansson.h>

#define ANSWER_BYTES_MAX (64 * KIB)
#define RETRY_AFTER_S_MAX 3600

void poster_free(struct poster *poster) { curl_easy_cleanup(take_ptr(&poster->curl)); }

static size_t on_bytes(char *bytes, size_t one, size_t len, void *ctx) {
    struct buf *answer = ctx;
    if (answer->len + len > ANSWER_BYTES_MAX) return 0;
    buf_append(answer, slice_of(bytes, len));
    return len;
}

static int on_progress(void *ctx, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d) {
    return *((const struct poster *)ctx)->cancelled;
}

static CURLcode transfer(struct poster *poster, const char *form, struct buf *answer) {
    if (!poster->curl) poster->curl = curl_easy_init();
    CURL *curl = poster->curl;
    scoped(drop_mem) char *url = mem_printf("%s/v1/billing/meter_events", poster->settings->stripe_url);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "bothy/" BOTHY_VERSION);
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, poster->key);
    curl_easy_setopt(curl, CURLOPT_COPYPOSTFIELDS, form);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)poster->settings->stripe_timeout_ms);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, answer);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, poster);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    if (text_after(url, "http://")) curl_easy_setopt(curl, CURLOPT_NOPROXY, "*"); /* It is this machine. */
    return curl_easy_perform(curl);
}

enum outcome poster_post(struct poster *poster, const MeterEvent *event, struct err *why) {
    /* Each has been checked to need no escaping. */
    scoped(drop_mem) char *form =
        mem_printf("event_name=%s&identifier=%s&timestamp=%" PRId64 "&payload%%5Bstripe_customer_id%%5D=%s"
                   "&payload%%5Bvalue%%5D=%" PRIu64,
                   event->event_name, event->identifier, event->time->seconds, event->stripe_customer_id, event->value);
    scoped(buf_free) struct buf answer = { 0 };
    CURLcode rc = transfer(poster, form, &answer);
    long status = 0, sent_bytes = 0;
    curl_off_t wait_s = 0;
    curl_easy_getinfo(poster->curl, CURLINFO_REQUEST_SIZE, &sent_bytes);
    curl_easy_getinfo(poster->curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(poster->curl, CURLINFO_RETRY_AFTER, &wait_s);
    if (rc != CURLE_OK) {
        err_set(why, ERR_UNAVAILABLE, 0, "Stripe did not answer: %s", curl_easy_strerror(rc));
        return sent_bytes ? OUTCOME_IN_DOUBT : OUTCOME_NOT_NOW;
    }
    json_auto_t *body = json_loads(buf_cstr(&answer), 0, NULL);
    const json_t *error = json_object_get(body, "error");
    const char *message = json_string_value(json_object_get(error, "message")) ?: "";
    /* The text of a 401 has part of the key, and tenants read these. */
    err_set(why, ERR_UNAVAILABLE, 0, "Stripe answered %ld: %.300s", status,
            status == 401 ? "it does not accept the key in `stripe_key_file`" : message);
    why->retry_after_ms = (unsigned)MIN(MAX(wait_s, 0), RETRY_AFTER_S_MAX) * 1000;
    return event_outcome(status, json_string_value(json_object_get(error, "code")) ?: "", message);
}
