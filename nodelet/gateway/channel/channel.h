/* The connection between a nodelet and its gateway: messages in frames on a Unix socket, some with descriptors.
 * Unlike a link it writes at once and can be read on demand, which is what orders a refusal before a command's end. */
#pragma once

#include "bothy/internal/v1/gateway.pb-c.h"
#include "common/base/err.h"
#include "common/loop.h"

#include <sys/un.h>

#define CHANNEL_FDS_MAX 2

typedef Bothy__Internal__V1__GatewayOrder GatewayOrder;
typedef Bothy__Internal__V1__GatewayReport GatewayReport;
#define GATEWAY_ORDER_INIT BOTHY__INTERNAL__V1__GATEWAY_ORDER__INIT
#define GATEWAY_REPORT_INIT BOTHY__INTERNAL__V1__GATEWAY_REPORT__INIT
#define GATEWAY_ORDER(name) BOTHY__INTERNAL__V1__GATEWAY_ORDER__ORDER_##name
#define GATEWAY_REPORT(name) BOTHY__INTERNAL__V1__GATEWAY_REPORT__REPORT_##name

struct channel_fds {
    int fd[CHANNEL_FDS_MAX]; /* Then -1s. */
};
#define CHANNEL_NO_FDS ((struct channel_fds){ { -1, -1 } })

struct channel_events {
    const ProtobufCMessageDescriptor *incoming;
    /* Descriptors that it does not take are closed. It must not free or poll the channel. */
    void (*received)(void *ctx, const void *message, struct channel_fds *fds);
    loop_fn *closed; /* From the loop. Free the channel. */
};

/* From "unix:PATH". */
int channel_address(const char *text, struct sockaddr_un *ret_address, struct err *err);

struct channel;
/* Takes the socket, even if it fails. `events` is borrowed. */
struct channel *channel_new(struct loop *loop, int fd, const struct channel_events *events, void *ctx, struct err *err);
void channel_free(struct channel *channel); /* Accepts NULL. */

/* Takes the descriptors. A peer that leaves too much unread is cut off. */
void channel_send(struct channel *channel, const void *message, struct channel_fds fds);
bool channel_is_backlogged(const struct channel *channel);
void channel_poll(struct channel *channel); /* Delivers what has come, now. */
