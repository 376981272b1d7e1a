#include "nodelet/init/handlers.h"

#include "nodelet/init/file/serve.h"

static const struct handler file_handler = { .hand_over = file_serve };

static const struct handler *const handlers[METHOD_COUNT] = {
    [METHOD_PROCESS_EXEC] = &exec_handler, /* The nodelet makes a Run of it. */
    [METHOD_PROCESS_START] = &start_handler,    [METHOD_PROCESS_ATTACH] = &attach_handler,
    [METHOD_PROCESS_LIST] = &list_handler,      [METHOD_PROCESS_READ] = &read_handler,
    [METHOD_PROCESS_WAIT] = &wait_handler,      [METHOD_PROCESS_WRITE] = &write_handler,
    [METHOD_PROCESS_RESIZE] = &resize_handler,  [METHOD_PROCESS_SIGNAL] = &signal_handler,
    [METHOD_INIT_SHUTDOWN] = &shutdown_handler,
};

const struct handler *handler_of(enum method_id method) {
    return method_get(method)->service == &bothy__v1__file_service__descriptor ? &file_handler : handlers[method];
}
