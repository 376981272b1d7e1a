/* What the proxy decides: which fields pass each way, what may be sent twice, and how long to wait. No I/O. */
#pragma once

#include "common/net/exchange.h"
#include "edge/directory/catalog.h"
#include "edge/proxy/credential.h"

#define ADDED_FIELDS_MAX 6
#define WAIT_FIELD "bothy-wait"
/* How long a request waits for a connection to its app. The second is above what a node may spend on finishing a stop,
 * starting the workspace and waiting for its service. */
#define WAKING_PAGE_MS 3000
#define DIAL_WAIT_MS 120000

/* What bears on a request, beside its own head. */
struct passage {
    const char *client_address;
    int client_version;
    enum credential_source source;
    uint16_t port;
    bool public, keeps_host;
};

/* A head on its way through. It borrows from the one that it was made from. Start it with passed_head_init. */
struct passed_head {
    struct buf path, cookies;
    struct http_head head;
    char forwarded[512], host[sizeof "localhost:65535"], key[32];
    struct http_field fields[HTTP_FIELDS_MAX + ADDED_FIELDS_MAX];
};
static inline void passed_head_init(struct passed_head *passed) { passed->path = passed->cookies = (struct buf){ 0 }; }
void passed_head_free(struct passed_head *passed);

/* The request as the app gets it: without any token of ours, and with only our word on where it came from. */
void policy_request_head(const struct http_head *request, const struct passage *passage, const struct catalog *catalog,
                         struct passed_head *out);
/* An app may merge trailers into the head, so they lose all that the head would. */
void policy_request_trailers(struct http_fields trailers, struct passed_head *out);
/* The response as the client gets it. */
int policy_response_head(const struct http_head *request, int client_version, const struct http_head *response,
                         struct passed_head *out, struct err *err);

int policy_app_version(const struct http_head *request, const PortListing *route); /* 11 or 20. */
bool policy_is_safe_method(const char *method);
bool policy_wants_page(const struct http_head *request); /* Rather than JSON, for an error. */
/* Whether the response opens a connection that keeps its workspace awake only while bytes pass. */
bool policy_may_be_silent(const struct http_head *response);
/* The status with which the proxy itself reports this error. */
int policy_status(const struct err *err);

/* As in docs/configuration.md. */
struct patience {
    uint64_t client_ms, app_ms, stream_ms;
};

/* What a request is waiting for. */
enum awaited { AWAITS_CONNECTION, AWAITS_CLIENT_BODY, AWAITS_CLIENT_READING, AWAITS_APP, AWAITS_EITHER };
/* Fails if it has waited too long since anything last moved. */
int policy_check_wait(const struct patience *patience, const struct http_head *request, uint16_t port,
                      enum awaited awaited, uint64_t waited_ms, struct err *err);
