/* PortService. */
#include "common/base/fs.h"
#include "proto/pump.h"
#include "tools/sdk/c/core/client.h"

struct outcome {
    bool known;
    struct err err;
};

static void on_ended(void *ctx, const struct err *err) {
    *(struct outcome *)ctx = (struct outcome){ true, err ? *err : (struct err){ 0 } };
}

static int forward(struct bothy *client, const void *request, int fd, struct err *err) {
    const void *connected;
    if (client_begin(client, METHOD_PORT_FORWARD, request, err) < 0 || client_receive(client, &connected, err) < 0)
        return -1;
    client_allow(client, WORK_UNBOUNDED);
    struct outcome outcome = { 0 };
    struct pump *pump =
        pump_new(client_call(client), PUMP_CLIENT, fd, (struct pump_events){ NULL, on_ended, &outcome }, err);
    if (!pump) return -1;
    while (!outcome.known && client_wait(client, &outcome.err) == 0) continue;
    pump_free(pump);
    *err = outcome.err;
    return err->reason ? -1 : 0;
}

int bothy_port_forward(struct bothy *client, const char *workspace, uint32_t port, int socket_fd,
                       struct bothy_error *error) {
    Bothy__V1__PortServiceForwardRequest request = BOTHY__V1__PORT_SERVICE_FORWARD_REQUEST__INIT;
    request.workspace = (char *)workspace;
    request.port = port;
    struct err err;
    int rc = forward(client, &request, socket_fd, &err);
    if (rc < 0) fs_reset_at_close(socket_fd, true);
    return client_end(client, rc, &err, error);
}
