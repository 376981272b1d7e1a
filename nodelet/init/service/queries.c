/* Get, List and Read. None needs a new process, a write to the disk, or a workspace that has booted. */
#include "nodelet/init/init.h"
#include "nodelet/init/reading.h"
#include "nodelet/init/service/portrait.h"
#include "nodelet/init/service/roster.h"

#define PAGE_BYTES (256 * KIB)

static int get(struct init *init, struct call *call, struct err *err) {
    const Bothy__V1__ServiceServiceGetRequest *request = call->request;
    const struct service *service = services_find(init->services, request->service, err);
    if (!service) return -1;
    struct portrait room;
    Bothy__V1__ServiceServiceGetResponse response = BOTHY__V1__SERVICE_SERVICE_GET_RESPONSE__INIT;
    response.service = portrait_of(service, &room);
    return call_reply(call, &response);
}

const struct handler service_get_handler = { .begin = get };

static int list(struct init *init, struct call *call, struct err *err) {
    const Bothy__V1__ServiceServiceListRequest *request = call->request;
    if (services_load(init->services, err) < 0) return -1;
    const struct map *all = &init->services->by_name;
    scoped(drop_mem) struct portrait *rooms = mem_alloc(all->count, sizeof *rooms);
    Bothy__V1__Service *services[SERVICES_MAX];
    Bothy__V1__ServiceServiceListResponse page = BOTHY__V1__SERVICE_SERVICE_LIST_RESPONSE__INIT;
    page.services = services;
    size_t count_max = request->page_size ?: SERVICES_MAX, bytes = 0;
    char *last = request->page_token;
    struct map_entry *entry;
    for (; (entry = map_next(all, "", last)) && page.n_services < count_max && bytes < PAGE_BYTES; last = entry->key) {
        if (!service_exists(entry->value)) continue;
        services[page.n_services] = portrait_of(entry->value, &rooms[page.n_services]);
        bytes += protobuf_c_message_get_packed_size(&services[page.n_services++]->base);
    }
    if (entry) page.next_page_token = last;
    return call_reply(call, &page);
}

const struct handler service_list_handler = { .begin = list };

struct log_reader {
    struct output *log; /* Held, so that a later service of the same name cannot be taken for this one. */
    struct reading reading;
};

static int begin_read(struct init *init, struct call *call, struct err *err) {
    const Bothy__V1__ServiceServiceReadRequest *request = call->request;
    struct log_reader *reader = call->state;
    const struct service *service = services_find(init->services, request->service, err);
    if (!service) return -1;
    reader->log = output_hold(service->log);
    return reading_begin(&reader->reading, output_whole(reader->log), request->stdout_offset_bytes,
                         request->stderr_offset_bytes, request->follow, err);
}

static int step_read(struct init *init, struct call *call, struct err *err) {
    const Bothy__V1__ServiceServiceReadRequest *request = call->request;
    struct log_reader *reader = call->state;
    const struct service *service = map_get(&init->services->by_name, request->service);
    bool can_grow = service && service->log == reader->log && init->services->setting.defaults &&
                    (!init->processes.closed || service->run);
    bool sent_all = reading_send(&reader->reading, output_whole(reader->log), call);
    return sent_all && !(request->follow && can_grow);
}

static void end_read(struct init *init, struct call *call) { output_release(((struct log_reader *)call->state)->log); }

const struct handler service_read_handler = {
    .state_bytes = sizeof(struct log_reader), .begin = begin_read, .step = step_read, .end = end_read
};
