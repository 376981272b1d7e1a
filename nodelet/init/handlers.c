#include "nodelet/init/handlers.h"

#include "nodelet/init/file/serve.h"
#include "nodelet/init/service/services.h"

static const struct handler file_handler = { .hand_over = file_serve };

static const struct handler *const handlers[METHOD_COUNT] = {
    [METHOD_PROCESS_EXEC] = &exec_handler, /* The nodelet makes a Run of it. */
    [METHOD_PROCESS_START] = &start_handler,       [METHOD_PROCESS_ATTACH] = &attach_handler,
    [METHOD_PROCESS_LIST] = &list_handler,         [METHOD_PROCESS_READ] = &read_handler,
    [METHOD_PROCESS_WAIT] = &wait_handler,         [METHOD_PROCESS_WRITE] = &write_handler,
    [METHOD_PROCESS_RESIZE] = &resize_handler,     [METHOD_PROCESS_SIGNAL] = &signal_handler,
    [METHOD_INIT_SHUTDOWN] = &shutdown_handler,

    [METHOD_INIT_BOOT] = &service_boot_handler,    [METHOD_SERVICE_CREATE] = &service_create_handler,
    [METHOD_SERVICE_LIST] = &service_list_handler, [METHOD_SERVICE_GET] = &service_get_handler,
    [METHOD_SERVICE_READ] = &service_read_handler, [METHOD_SERVICE_START] = &service_start_handler,
    [METHOD_SERVICE_STOP] = &service_stop_handler, [METHOD_SERVICE_DELETE] = &service_delete_handler,
};

const struct handler *handler_of(enum method_id method) {
    return method_get(method)->service == &bothy__v1__file_service__descriptor ? &file_handler : handlers[method];
}
