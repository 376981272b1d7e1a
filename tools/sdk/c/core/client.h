/* The client: blocking calls, made by turning a private loop. A public function goes
 *   client_begin, then any client_send, client_receive and client_wait, then client_end whatever came of them;
 * or through client_ask, which is all of that for a unary method. */
#pragma once

#include "proto/call.h"
#include "tools/sdk/c/core/options.h"
#include "tools/sdk/c/core/result.h"

#define PAGE_SIZE_MAX 1000
/* For `work_ms`: the cluster may be silent for ever. */
#define WORK_UNBOUNDED UINT64_MAX

/* Opens the call and sends its first request, with the operator's token if the method needs it or a tenant is named.
 * Holds SIGPIPE back. */
int client_begin(struct bothy *client, enum method_id method, const void *request, struct err *err);
/* Ends the public function, begun or not. If rc is negative, publishes *err and returns -1. */
int client_end(struct bothy *client, int rc, const struct err *err, struct bothy_error *error);

/* What a tenant's call would send, for a request in another protocol. The tenant is "" if none is named. */
int client_get_caller(struct bothy *client, const char **ret_token, const char **ret_tenant, struct err *err);

struct call *client_call(struct bothy *client);
/* From now on the cluster may be silent for this long, on top of the client's timeout. */
void client_allow(struct bothy *client, uint64_t work_ms);
void client_allow_usual(struct bothy *client); /* As when the call began: nothing, except for a few slow methods. */
void client_hurry(struct bothy *client, uint64_t silence_ms_max); /* In place of both. */
bool client_was_refused(const struct bothy *client); /* The last call's failure is the cluster's own answer. */
/* Turns the loop once. Fails on a cancellation, or when no message has moved for too long. */
int client_wait(struct bothy *client, struct err *err);
uint64_t client_timeout_ms(const struct bothy *client);
int client_pause(struct bothy *client, unsigned ms, struct err *err); /* Between calls. Fails on a cancellation. */
int client_check_cancel(struct bothy *client, struct err *err);
int client_cancel_fd(const struct bothy *client); /* Readable after bothy_cancel, for waits outside the loop. */
/* What bothy_stream_signal and bothy_stream_resize have left, each once: 0 or false if nothing. */
int client_take_signal(struct bothy *client);
bool client_take_size(struct bothy *client, uint32_t *ret_columns, uint32_t *ret_rows);
bool client_wants_progress(const struct bothy *client);
void client_report_progress(struct bothy *client, uint64_t done_bytes, uint64_t total_bytes);

int client_send(struct bothy *client, const void *request, struct err *err); /* Never waits. Refuses one too big. */
/* call_receive, and it counts as progress. */
enum call_event client_poll(struct bothy *client, void *ret_response, struct err *err);
/* Waits. 1 with a response that lasts until the next, 0 when the call has succeeded, or -1. */
int client_receive(struct bothy *client, void *ret_response, struct err *err);
/* Stops sending and waits for the only response, which the caller owns. */
void *client_answer(struct bothy *client, struct err *err);
/* Stops sending and hands over each response, until the call ends or `handle` fails. */
typedef int response_fn(void *ctx, const void *response, struct err *err);
int client_each(struct bothy *client, response_fn *handle, void *ctx, struct err *err);

/* A whole public function, for a method that streams its answer. */
int client_stream(struct bothy *client, enum method_id method, const void *request, response_fn *handle, void *ctx,
                  struct bothy_error *error);
/* Returns a response that the caller owns, or NULL with the error published. */
void *client_ask(struct bothy *client, enum method_id method, const void *request, struct bothy_error *error);
/* client_ask, then result_item. */
const void *client_get(struct bothy *client, enum method_id method, const void *request, const struct result_type *type,
                       struct bothy_error *error);
/* Asks for every page, changing the request's paging fields as it goes, and makes one result_list of them. */
const void *client_list(struct bothy *client, enum method_id method, void *request, const struct result_type *type,
                        struct bothy_error *error);
/* client_ask, for a response that says nothing. */
int client_tell(struct bothy *client, enum method_id method, const void *request, struct bothy_error *error);
/* Ends a public function that failed before client_begin or after client_end. Returns NULL. */
void *client_refuse(struct bothy *client, const struct err *err, struct bothy_error *error);
