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

struct call *client_call(struct bothy *client);
/* From now on the cluster may be silent for this long, on top of the client's timeout. 0 when a call begins. */
void client_allow(struct bothy *client, uint64_t work_ms);
/* Turns the loop once. Fails on a cancellation, or when no message has moved for too long. */
int client_wait(struct bothy *client, struct err *err);
uint64_t client_timeout_ms(const struct bothy *client);
int client_pause(struct bothy *client, unsigned ms, struct err *err); /* Between calls. Fails on a cancellation. */
int client_check_cancel(struct bothy *client, struct err *err);
int client_cancel_fd(const struct bothy *client); /* Readable after bothy_cancel, for waits outside the loop. */

int client_send(struct bothy *client, const void *request, struct err *err); /* Never waits. Refuses one too big. */
/* call_receive, and it counts as progress. */
enum call_event client_poll(struct bothy *client, void *ret_response, struct err *err);
/* Waits. 1 with a response that lasts until the next, 0 when the call has succeeded, or -1. */
int client_receive(struct bothy *client, void *ret_response, struct err *err);
/* Stops sending and waits for the only response, which the caller owns. */
void *client_answer(struct bothy *client, struct err *err);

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
