#include "nodelet/attach.h"

#include "common/base/log.h"
#include "nodelet/volume/volumes.h"

#include <sched.h>

/* Nobody waits for a sandbox's report, so those of many go together, and a short one is only reported gone. */
#define SANDBOX_REPORT_DELAY_MS 20
/* A page ends with the status that passes this, and no placement is near the method's limit. */
#define PAGE_BYTES (256 * KIB)

typedef Bothy__Internal__V1__PlacementServiceAttachRequest Report;
typedef Bothy__Internal__V1__PlacementServiceAttachResponse Order;
typedef Bothy__Internal__V1__NodeInfo__ImagesEntry ImageName;
#define REPORT_INIT BOTHY__INTERNAL__V1__PLACEMENT_SERVICE_ATTACH_REQUEST__INIT
#define ORDER(name) BOTHY__INTERNAL__V1__PLACEMENT_SERVICE_ATTACH_RESPONSE__ORDER_##name

struct attach {
    struct attach_options options;
    struct loop *loop;
    struct volumes *volumes;
    struct bus_stream *stream;
    struct call *call; /* NULL while the stream is closed. */
    /* The ids to report. Only orders and grants add new ones, so it does not grow while the scheduler is away. */
    struct map unreported, unreported_volumes;
    uint64_t enquiry_number; /* The last on this stream. */
    struct timer *timer;
    enum { DUE_NEVER, DUE_SOON, DUE_NOW } due;
    bool deaf;
};

/* Protobuf merges messages that follow each other, so a page is built by appending reports of one item each. */
static void add_to_page(struct attach *attach, struct buf *page, Report report) {
    if (page->len == 0) report.enquiry_number = attach->enquiry_number;
    message_pack(&report, page);
    if (page->len < PAGE_BYTES) return;
    call_send_bytes(attach->call, buf_slice(page));
    buf_consume(page, page->len);
}

static void add_status(struct attach *attach, struct buf *page, PlacementStatus status) {
    Report report = REPORT_INIT;
    report.n_statuses = 1;
    report.statuses = (PlacementStatus *[]){ &status };
    add_to_page(attach, page, report);
}

static void add_volume(struct attach *attach, struct buf *page, const char *id) {
    VolumeStatus status = volumes_status(attach->volumes, id);
    Report report = REPORT_INIT;
    report.n_volumes = 1;
    report.volumes = (VolumeStatus *[]){ &status };
    add_to_page(attach, page, report);
}

static void send_changes(struct attach *attach) {
    scoped(buf_free) struct buf page = { 0 };
    MAP_FOREACH(entry, &attach->unreported) {
        PlacementStatus status = workspaces_status(attach->options.workspaces, entry->key);
        status.placement = NULL;
        add_status(attach, &page, status);
    }
    MAP_FOREACH(entry, &attach->unreported_volumes) add_volume(attach, &page, entry->key);
    map_clear(&attach->unreported, NULL);
    map_clear(&attach->unreported_volumes, NULL);
    if (page.len > 0) call_send_bytes(attach->call, buf_slice(&page));
}

static void report(void *ctx) {
    struct attach *attach = ctx;
    attach->due = DUE_NEVER;
    if (!attach->call || !call_has_room(attach->call)) return;
    send_changes(attach);
    if (attach->options.ready && workspaces_settled(attach->options.workspaces)) take_ptr (&attach->options.ready)();
}

static void on_changed(void *ctx, const char *id, bool sandbox) {
    struct attach *attach = ctx;
    if (id) map_put(&attach->unreported, id, attach);
    if (attach->due >= (sandbox ? DUE_SOON : DUE_NOW)) return;
    attach->due = sandbox ? DUE_SOON : DUE_NOW;
    timer_start(attach->timer, sandbox ? SANDBOX_REPORT_DELAY_MS : 0);
}

static void on_volume_changed(void *ctx, const char *id) {
    struct attach *attach = ctx;
    map_put(&attach->unreported_volumes, id, attach);
    on_changed(attach, NULL, false);
}

static uint32_t count_cores(void) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return (uint32_t)CPU_COUNT(&allowed);
    return (uint32_t)sysconf(_SC_NPROCESSORS_ONLN); /* More cores than a cpu_set_t holds. */
}

static void add_info(struct attach *attach, struct buf *page) {
    struct map names = { 0 };
    images_list(attach->options.images, &names);
    scoped(drop_mem) ImageName *entries = mem_alloc(names.count, sizeof *entries);
    scoped(drop_mem) ImageName **pointers = mem_alloc(names.count, sizeof *pointers);
    Bothy__Internal__V1__NodeInfo info = BOTHY__INTERNAL__V1__NODE_INFO__INIT;
    info.address = (char *)attach->options.address;
    info.ticket_key = (char *)attach->options.ticket_key;
    info.cpu_millicores = count_cores() * 1000;
    info.memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    info.images = pointers;
    MAP_FOREACH(name, &names) {
        if (info.n_images == MESSAGE_MAP_ENTRIES_MAX) {
            log_warn("only the first %d images are offered; remove some names", MESSAGE_MAP_ENTRIES_MAX);
            break;
        }
        ImageName *entry = &entries[info.n_images];
        bothy__internal__v1__node_info__images_entry__init(entry);
        entry->key = name->key;
        entry->value = name->value;
        pointers[info.n_images++] = entry;
    }
    Report opening = REPORT_INIT;
    opening.info = &info;
    message_pack(&opening, page);
    map_clear(&names, free);
}

/* The list is queued whole, so that it describes one moment. It is no larger than the placements that we hold. */
static void on_opened(void *ctx, struct call *call) {
    struct attach *attach = ctx;
    const struct workspaces *set = attach->options.workspaces;
    scoped(buf_free) struct buf page = { 0 };
    attach->call = call;
    attach->enquiry_number = 0;
    egress_prune_charters(workspaces_egress(attach->options.workspaces));
    add_info(attach, &page);
    for (const char *id = NULL; (id = workspaces_next(set, id));) {
        add_status(attach, &page, workspaces_status(set, id));
        map_remove(&attach->unreported, id);
    }
    for (const char *id = NULL; (id = volumes_next(attach->volumes, id));) add_volume(attach, &page, id);
    Report closing = REPORT_INIT;
    closing.listed = true;
    message_pack(&closing, &page);
    call_send_bytes(call, buf_slice(&page));
    report(attach);
}

static void take_charter(struct attach *attach, const Charter *charter) {
    egress_set_charter(workspaces_egress(attach->options.workspaces), charter);
    Report confirmation = REPORT_INIT;
    confirmation.charter_number = charter->number;
    call_send(attach->call, &confirmation);
}

static void take_holds(struct attach *attach, const BudgetHolds *holds) {
    workspaces_set_holds(attach->options.workspaces, holds);
    Report confirmation = REPORT_INIT;
    confirmation.holds_number = holds->number;
    call_send(attach->call, &confirmation);
}

static void on_order(void *ctx, const void *response) {
    struct attach *attach = ctx;
    const Order *order = response;
    struct err err;
    int rc = 0;
    if (order->order_case == ORDER(ENQUIRE)) {
        attach->enquiry_number = order->enquire->number;
        return on_changed(attach, order->enquire->id, false);
    }
    if (order->order_case == ORDER(CHARTER)) return take_charter(attach, order->charter);
    if (order->order_case == ORDER(CLUSTER)) return attach->options.cluster(attach->options.ctx, order->cluster);
    if (order->order_case == ORDER(HOLDS)) return take_holds(attach, order->holds);
    if (attach->deaf) return;
    if (order->order_case == ORDER(RUN))
        rc = workspaces_run(attach->options.workspaces, order->run, &err);
    else if (order->order_case == ORDER(DELETE))
        rc = workspaces_delete(attach->options.workspaces, order->delete_, &err);
    else if (order->order_case == ORDER(DELETE_VOLUME))
        volumes_delete(attach->volumes, order->delete_volume);
    else
        rc = err_set(&err, ERR_UNSUPPORTED_VERSION, 0, "it is of an unknown kind; upgrade this nodelet");
    if (rc < 0) log_error("ignored an order from the scheduler: %s", err.text);
}

static void on_room(void *ctx) {
    struct attach *attach = ctx;
    if (attach->due == DUE_NEVER) report(attach);
}

static void on_closed(void *ctx) { ((struct attach *)ctx)->call = NULL; }

struct attach *attach_new(struct loop *loop, const struct attach_options *options) {
    static const struct bus_stream_events events = {
        .opened = on_opened, .received = on_order, .has_room = on_room, .closed = on_closed
    };
    struct attach *attach = mem_new(struct attach);
    *attach = (struct attach){ .options = *options, .loop = loop, .volumes = workspaces_volumes(options->workspaces) };
    attach->timer = timer_new(loop, report, attach);
    attach->stream = bus_stream_new(options->scheduler, METHOD_PLACEMENT_ATTACH, &events, attach);
    workspaces_watch(options->workspaces, on_changed, attach);
    volumes_watch(attach->volumes, on_volume_changed, attach);
    return attach;
}

void attach_stop_obeying(struct attach *attach) {
    attach->deaf = true;
    attach->options.ready = NULL;
}

void attach_free(struct attach *attach) {
    if (!attach) return;
    if (attach->call && attach->unreported.count > 0) {
        send_changes(attach);
        timer_start(attach->timer, 0); /* So that the turn, in which the bus sends them, does not wait. */
        loop_turn(attach->loop);
    }
    workspaces_watch(attach->options.workspaces, NULL, NULL);
    volumes_watch(attach->volumes, NULL, NULL);
    bus_stream_free(attach->stream);
    timer_free(attach->timer);
    map_clear(&attach->unreported, NULL);
    map_clear(&attach->unreported_volumes, NULL);
    free(attach);
}
