#include "nodelet/attach.h"

#include "common/base/log.h"
#include "common/daemon/daemon.h"
#include "common/metric.h"
#include "nodelet/info.h"
#include "nodelet/keys.h"
#include "nodelet/volume/volumes.h"

/* Nobody waits for a sandbox's report, so those of many go together, and a short one is only reported gone. */
#define SANDBOX_REPORT_DELAY_MS 20
#define ROOM_LOOK_MS 250
#define IMAGE_RETRY_MS 10000
/* A page ends with the status that passes this, and no placement is near the method's limit. */
#define PAGE_BYTES (256 * KIB)

typedef Bothy__Internal__V1__PlacementServiceAttachRequest Report;
typedef Bothy__Internal__V1__PlacementServiceAttachResponse Order;
#define REPORT_INIT BOTHY__INTERNAL__V1__PLACEMENT_SERVICE_ATTACH_REQUEST__INIT
#define ORDER(name) BOTHY__INTERNAL__V1__PLACEMENT_SERVICE_ATTACH_RESPONSE__ORDER_##name

METRIC(attached, gauge, "bothy_node_attached", "Whether the nodelet has a scheduler.")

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
    struct err refusal;
    struct timer *room;
    struct map image_orders; /* By digest, until each is done. */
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
        status.commit = NULL;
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

static void send_info(struct attach *attach) {
    scoped(buf_free) struct buf bytes = { 0 };
    if (!attach->call) return;
    info_pack(&attach->options, attach->refusal.text, &bytes);
    call_send_bytes(attach->call, buf_slice(&bytes));
}

static void look_at_room(void *ctx) {
    struct attach *attach = ctx;
    struct err refusal = { 0 };
    (void)workspaces_check_room(attach->options.workspaces, &refusal);
    if (text_equal(refusal.text, attach->refusal.text)) return;
    attach->refusal = refusal;
    send_info(attach);
}

/* The list is queued whole, so that it describes one moment. It is no larger than the placements that we hold. */
static void on_opened(void *ctx, struct call *call) {
    struct attach *attach = ctx;
    const struct workspaces *set = attach->options.workspaces;
    scoped(buf_free) struct buf page = { 0 };
    attach->call = call;
    attach->enquiry_number = 0;
    egress_prune_charters(workspaces_egress(attach->options.workspaces));
    info_pack(&attach->options, attach->refusal.text, &page);
    metric_set(&attached, 1);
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

struct image_order {
    struct attach *attach;
    char *digest;
    bool fetches;
    struct timer *retry;
};

static void image_order_free(void *ctx) {
    struct image_order *order = ctx;
    timer_free(order->retry);
    free(order->digest);
    free(order);
}

static void on_image_moved(void *ctx, const struct err *err) {
    struct image_order *order = ctx;
    if (err && !order->attach->deaf)
        log_warn("cannot %s the image %s: %s", order->fetches ? "fetch" : "store", order->digest, err->text);
    if (err && err->reason == ERR_UNAVAILABLE) return timer_start(order->retry, IMAGE_RETRY_MS);
    if (!err && order->fetches) send_info(order->attach);
    image_order_free(map_remove(&order->attach->image_orders, order->digest));
}

static void move_image(void *ctx) {
    struct image_order *order = ctx;
    struct keeper *keeper = workspaces_keeper(order->attach->options.workspaces);
    struct image_name name = { 0 };
    text_copy(name.digest, order->digest);
    if (order->attach->deaf) return;
    order->fetches ? keeper_fetch_image(keeper, &name, false, on_image_moved, order)
                   : keeper_store_image(keeper, order->digest, on_image_moved, order);
}

static void order_image(struct attach *attach, const char *digest, bool fetches) {
    if (map_get(&attach->image_orders, digest)) return;
    struct image_order *order = mem_new(struct image_order);
    *order = (struct image_order){ attach, mem_strdup(digest), fetches, timer_new(attach->loop, move_image, order) };
    map_put(&attach->image_orders, digest, order);
    move_image(order);
}

static int make_key(struct attach *attach, struct err *err) {
    struct bus_key_pair next;
    if (keys_make_next(attach->options.secret_key_file, &next, err) < 0) return -1;
    Report answer = REPORT_INIT;
    answer.next_key = next.public_hex;
    call_send(attach->call, &answer);
    return 0;
}

static int obey(struct attach *attach, const Order *order, struct err *err) {
    struct workspaces *set = attach->options.workspaces;
    switch (order->order_case) {
    case ORDER(RUN): return workspaces_run(set, order->run, err);
    case ORDER(DELETE): return workspaces_delete(set, order->delete_, err);
    case ORDER(DISMISS): return workspaces_dismiss(set, order->dismiss, err);
    case ORDER(DELETE_VOLUME): volumes_delete(attach->volumes, order->delete_volume, false); return 0;
    case ORDER(DISMISS_VOLUME): volumes_delete(attach->volumes, order->dismiss_volume, true); return 0;
    case ORDER(KEEP_VOLUME): volumes_keep(attach->volumes, order->keep_volume); return 0;
    case ORDER(STORE_IMAGE): order_image(attach, order->store_image, false); return 0;
    case ORDER(FETCH_IMAGE): order_image(attach, order->fetch_image, true); return 0;
    case ORDER(MAKE_KEY): return make_key(attach, err);
    case ORDER(USE_KEY):
        if (keys_use_next(attach->options.secret_key_file, order->use_key, err) < 0) return -1;
        daemon_restart(&(struct err){ ERR_ABORTED, "it has a new key" });
        return 0;
    default: return err_set(err, ERR_UNSUPPORTED_VERSION, 0, "it is of an unknown kind; upgrade this nodelet");
    }
}

static void on_order(void *ctx, const void *response) {
    struct attach *attach = ctx;
    const Order *order = response;
    struct err err;
    if (order->order_case == ORDER(ENQUIRE)) {
        attach->enquiry_number = order->enquire->number;
        return on_changed(attach, order->enquire->id, false);
    }
    if (order->order_case == ORDER(CHARTER)) return take_charter(attach, order->charter);
    if (order->order_case == ORDER(CLUSTER)) return attach->options.cluster(attach->options.ctx, order->cluster);
    if (order->order_case == ORDER(HOLDS)) return take_holds(attach, order->holds);
    if (!attach->deaf && obey(attach, order, &err) < 0) log_error("ignored an order from the scheduler: %s", err.text);
}

static void on_room(void *ctx) {
    struct attach *attach = ctx;
    if (attach->due == DUE_NEVER) report(attach);
}

static void on_closed(void *ctx) {
    ((struct attach *)ctx)->call = NULL;
    metric_set(&attached, 0);
}

struct attach *attach_new(struct loop *loop, const struct attach_options *options) {
    static const struct bus_stream_events events = {
        .opened = on_opened, .received = on_order, .has_room = on_room, .closed = on_closed
    };
    struct attach *attach = mem_new(struct attach);
    *attach = (struct attach){ .options = *options, .loop = loop, .volumes = workspaces_volumes(options->workspaces) };
    attach->timer = timer_new(loop, report, attach);
    attach->room = timer_new(loop, look_at_room, attach);
    timer_repeat(attach->room, ROOM_LOOK_MS);
    look_at_room(attach);
    attach->stream = bus_stream_new(options->scheduler, METHOD_PLACEMENT_ATTACH, &events, attach);
    workspaces_watch(options->workspaces, on_changed, attach);
    volumes_watch(attach->volumes, on_volume_changed, attach);
    return attach;
}

void attach_stop_obeying(struct attach *attach) {
    attach->deaf = true;
    attach->options.ready = NULL;
    Report notice = REPORT_INIT;
    notice.restarting = true;
    if (attach->call) call_send(attach->call, &notice);
}

void attach_free(struct attach *attach) {
    if (!attach) return;
    if (attach->call) {
        send_changes(attach);
        timer_start(attach->timer, 0); /* So that the turn, in which the bus sends them, does not wait. */
        loop_turn(attach->loop);
    }
    workspaces_watch(attach->options.workspaces, NULL, NULL);
    volumes_watch(attach->volumes, NULL, NULL);
    bus_stream_free(attach->stream);
    timer_free(attach->timer);
    timer_free(attach->room);
    map_clear(&attach->image_orders, image_order_free);
    map_clear(&attach->unreported, NULL);
    map_clear(&attach->unreported_volumes, NULL);
    free(attach);
}
