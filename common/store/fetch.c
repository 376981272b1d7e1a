#include "common/store/fetch.h"

#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/thread.h"

#include <curl/curl.h>
#include <pthread.h>
#include <stdlib.h>

#define IDLE_MAX 16
#define ERROR_BYTES_MAX (16 * KIB)

struct fetcher {
    pthread_mutex_t lock;
    CURL *idle[IDLE_MAX];
    size_t idle_count;
};

struct transfer {
    CURL *curl;
    struct buf *answer;
    size_t received_bytes, bytes_max;
};

struct fetcher *fetcher_new(void) {
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) abort();
    struct fetcher *fetcher = mem_new(struct fetcher);
    (void)pthread_mutex_init(&fetcher->lock, NULL);
    return fetcher;
}

void fetcher_free(struct fetcher *fetcher) {
    while (fetcher->idle_count) curl_easy_cleanup(fetcher->idle[--fetcher->idle_count]);
    (void)pthread_mutex_destroy(&fetcher->lock);
    free(fetcher);
}

static CURL *borrow(struct fetcher *fetcher) {
    (void)pthread_mutex_lock(&fetcher->lock);
    CURL *curl = fetcher->idle_count ? fetcher->idle[--fetcher->idle_count] : curl_easy_init();
    (void)pthread_mutex_unlock(&fetcher->lock);
    if (!curl) abort(); /* Out of memory. */
    return curl;
}

static void give_back(struct fetcher *fetcher, CURL *curl) {
    curl_easy_reset(curl);
    (void)pthread_mutex_lock(&fetcher->lock);
    if (fetcher->idle_count < IDLE_MAX) fetcher->idle[fetcher->idle_count++] = take_ptr(&curl);
    (void)pthread_mutex_unlock(&fetcher->lock);
    curl_easy_cleanup(curl);
}

static long status_of(CURL *curl) {
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t on_bytes(char *bytes, size_t one, size_t len, void *ctx) {
    struct transfer *transfer = ctx;
    bool is_error = status_of(transfer->curl) >= 300;
    if ((transfer->received_bytes += len) > (is_error ? ERROR_BYTES_MAX : transfer->bytes_max))
        return is_error ? len : 0;
    buf_append(transfer->answer, slice_of(bytes, len));
    return len;
}

static int on_progress(void *ctx, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d) {
    return thread_is_cancelled();
}

static CURLcode perform(struct transfer *transfer, const struct fetch *request) {
    CURL *curl = transfer->curl;
    struct curl_slist *headers = curl_slist_append(curl_slist_append(NULL, "Expect:"), "Content-Type:");
    for (size_t i = 0; i < COUNT_OF(request->headers); i++)
        if (request->headers[i]) headers = curl_slist_append(headers, request->headers[i]);
    curl_easy_setopt(curl, CURLOPT_URL, request->url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->verb);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "bothy/" BOTHY_VERSION);
    if (request->ca_file && request->ca_file[0]) curl_easy_setopt(curl, CURLOPT_CAINFO, request->ca_file);
    if (text_equal(request->verb, "PUT") || text_equal(request->verb, "POST")) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.len);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body.len ? (const void *)request->body.ptr : "");
    }
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)FETCH_CONNECT_MS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)FETCH_SILENCE_S);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    CURLcode code = curl_easy_perform(curl);
    curl_slist_free_all(headers);
    return code;
}

int fetcher_ask(struct fetcher *fetcher, const struct fetch *request, struct err *err) {
    struct transfer transfer = { borrow(fetcher), request->answer, .bytes_max = request->answer_bytes_max };
    CURLcode code = perform(&transfer, request);
    int status = (int)status_of(transfer.curl);
    give_back(fetcher, transfer.curl);
    if (code == CURLE_OK) return status;
    if (thread_check(err) < 0) return -1;
    const char *peer = request->peer ?: "the store";
    if (code == CURLE_WRITE_ERROR) return err_set(err, ERR_TOO_BIG, 0, "%s sent more than was asked for", peer);
    return err_set(err, ERR_UNAVAILABLE, 0, "%s is not answering: %s", peer, curl_easy_strerror(code));
}
