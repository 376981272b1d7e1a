#include "scheduler/attachment.h"

#include "common/base/log.h"
#include "common/base/text.h"
#include "scheduler/api/api.h"
#include "scheduler/api/waiter.h"
#include "scheduler/charters.h"
#include "scheduler/directory.h"
#include "scheduler/holds.h"
#include "scheduler/saving/saver.h"
#include "scheduler/sealing.h"
#include "scheduler/state/lifecycle.h"
#include "scheduler/state/member.h"
#include "scheduler/state/volume.h"

struct attachment {
    struct scheduler *scheduler;
    struct node *node;
    struct call *call;
    char key[NODE_KEY_CHARS + 1];
    bool introduced;
};

void attachment_send(struct scheduler *scheduler, const char *node_name, const Order *order) {
    const struct attachment *attachment = map_get(&scheduler->attachments, node_name);
    call_send(attachment->call, order);
}

void attachment_send_order(struct scheduler *scheduler, struct workspace *workspace) {
    enum order due = lifecycle_take_order(&scheduler->state, workspace);
    if (due == ORDER_NONE) return;
    struct sealing sealing;
    Order order = ORDER_INIT;
    if (due == ORDER_RUN) {
        order.order_case = ORDER(RUN);
        order.run = sealing_of_placement(&sealing, &scheduler->state, workspace->stored->placement);
        charters_give(scheduler, workspace->node, order.run->tenant, order.run->project);
    } else {
        order.order_case = ORDER(DELETE);
        order.delete_ = workspace->stored->placement->id;
    }
    attachment_send(scheduler, workspace->node->name, &order);
}

static void order_volume_deleted(void *scheduler, const struct node *node, const char *id) {
    Order order = ORDER_INIT;
    order.order_case = ORDER(DELETE_VOLUME);
    order.delete_volume = (char *)id;
    attachment_send(scheduler, node->name, &order);
}

static void send_errand(void *ctx, const struct node *node, const Order *order) {
    struct scheduler *scheduler = ctx;
    struct sealing sealing;
    Order sealed = *order;
    if (order->order_case == ORDER(KEEP_VOLUME))
        sealed.keep_volume = sealing_of_attachment(&sealing, 0, &scheduler->state, node->name, order->keep_volume);
    attachment_send(scheduler, node->name, &sealed);
}

void attachment_send_errands(struct scheduler *scheduler) {
    volume_take_orders(&scheduler->state, order_volume_deleted, scheduler);
    errands_take(&scheduler->state, send_errand, scheduler);
    scheduler_flush(scheduler);
}

void attachment_send_image_errands(struct scheduler *scheduler) {
    errands_take_images(&scheduler->state, send_errand, scheduler);
}

uint64_t attachment_enquire(struct scheduler *scheduler, const struct workspace *workspace) {
    Bothy__Internal__V1__Enquiry enquiry = BOTHY__INTERNAL__V1__ENQUIRY__INIT;
    enquiry.id = workspace->stored->placement->id;
    enquiry.number = ++scheduler->enquiry_number;
    Order order = ORDER_INIT;
    order.order_case = ORDER(ENQUIRE);
    order.enquire = &enquiry;
    attachment_send(scheduler, workspace->node->name, &order);
    return enquiry.number;
}

static void settle_all(struct scheduler *scheduler, const struct node *node) {
    if (scheduler->is_stopping) return;
    MAP_FOREACH(entry, &node->workspaces) scheduler_settle(scheduler, entry->key);
}

static void attachment_free(struct attachment *attachment, const struct err *why) {
    log_info("node %s has detached: %s", attachment->node->name, why->text);
    map_remove(&attachment->scheduler->attachments, attachment->node->name);
    charters_detach(attachment->scheduler, attachment->node);
    lifecycle_detach(attachment->node);
    settle_all(attachment->scheduler, attachment->node);
    holds_confirm(attachment->scheduler);
    call_close(attachment->call, why);
    free(attachment);
}

static void take_info(struct attachment *attachment, const Bothy__Internal__V1__NodeInfo *info) {
    struct scheduler *scheduler = attachment->scheduler;
    struct node *node = attachment->node;
    if (attachment->introduced) return lifecycle_describe(node, info);
    attachment->introduced = true;
    bool has_moved = !text_equal(node->stored->address, info->address);
    lifecycle_attach(node, info);
    charters_attach(scheduler, node, has_moved);
    holds_give(scheduler, node);
    member_note_attached(&scheduler->state, node, attachment->key);
}

/* Returns whether it says that something is ready to move. */
static bool take_status(struct scheduler *scheduler, struct node *node, PlacementStatus status,
                        uint64_t enquiry_number) {
    struct err err;
    if (status.placement && !sealing_admits_placement(&scheduler->state, status.placement)) {
        log_warn("%s lists %s without the scheduler's seal, so that is not believed", node->name, status.id);
        status.placement = NULL;
    }
    if (lifecycle_report(&scheduler->state, node, &status, &err) < 0) log_warn("ignored: %s", err.text);
    struct workspace *workspace = map_get(&node->workspaces, status.id);
    if (workspace) workspace->enquiry_number = enquiry_number;
    scheduler_flush(scheduler);
    if (node->ready) scheduler_settle(scheduler, status.id);
    return status.handed_over;
}

static void take_volume(struct scheduler *scheduler, struct node *node, const VolumeStatus *status) {
    struct err err = { ERR_PERMISSION_DENIED, "a volume is listed without the scheduler's seal" };
    int stray = sealing_admits_volume(&scheduler->state, node, status)
                    ? volume_report(&scheduler->state, node, status, &err)
                    : -1;
    if (stray < 0) log_warn("ignored, from %s: %s", node->name, err.text);
    if (stray > 0) order_volume_deleted(scheduler, node, status->id);
    scheduler_flush(scheduler);
}

static void take_end_of_list(struct scheduler *scheduler, struct node *node) {
    log_info("node %s is ready, with %zu workspaces", node->name, node->workspaces.count);
    lifecycle_listed(node);
    charters_give_all(scheduler, node);
    settle_all(scheduler, node);
    attachment_send_errands(scheduler);
    waiters_check(scheduler, api_node_subject(node->name).text);
}

static int take_report(struct attachment *attachment, const Bothy__Internal__V1__PlacementServiceAttachRequest *report,
                       struct err *err) {
    struct scheduler *scheduler = attachment->scheduler;
    struct node *node = attachment->node;
    if (!attachment->introduced && !report->info)
        return err_set(err, ERR_MALFORMED, 0, "a node's first report must describe it");
    if (report->info) take_info(attachment, report->info);
    bool may_move = false;
    for (size_t i = 0; i < report->n_statuses; i++)
        may_move |= take_status(scheduler, node, *report->statuses[i], report->enquiry_number);
    for (size_t i = 0; i < report->n_volumes; i++) take_volume(scheduler, node, report->volumes[i]);
    if (report->charter_number) {
        charters_note_confirmed(scheduler, node, report->charter_number);
        waiters_check_replies(scheduler);
    }
    if (report->holds_number) {
        node->holds_number = report->holds_number;
        holds_confirm(scheduler);
    }
    node->restarting |= report->restarting;
    if (report->next_key[0] && member_note_next_key(&scheduler->state, node, report->next_key, err) < 0) return -1;
    if (report->listed && !node->ready) take_end_of_list(scheduler, node);
    if (may_move && node->ready && !saver_trouble(scheduler->saver))
        moves_advance(&scheduler->state, node, scheduler_now());
    scheduler_flush(scheduler);
    scheduler_serve_queue(scheduler);
    return 0;
}

/* Reports that came before its key was revoked may still be waiting. */
static bool is_admitted(const struct attachment *attachment) {
    const StoredNode *stored = attachment->node->stored;
    return text_equal(attachment->key, stored->public_key) || text_equal(attachment->key, stored->next_key);
}

static void pump(void *ctx) {
    struct attachment *attachment = ctx;
    const Bothy__Internal__V1__PlacementServiceAttachRequest *report;
    struct err err = { ERR_ABORTED, "it has finished reporting" };
    enum call_event event;
    while ((event = call_receive(attachment->call, &report, &err)) == CALL_MESSAGE)
        if (!is_admitted(attachment) || take_report(attachment, report, &err) < 0) break;
    if (event != CALL_WAIT) attachment_free(attachment, &err);
}

void attachment_accept(struct scheduler *scheduler, struct call *call, struct bus_peer peer) {
    const char *node_name = peer.name;
    struct attachment *attachment = map_get(&scheduler->attachments, node_name);
    if (attachment)
        attachment_free(attachment, &(struct err){ ERR_ABORTED, "a nodelet with its key has attached anew" });
    attachment = mem_new(struct attachment);
    *attachment = (struct attachment){ scheduler, state_node(&scheduler->state, node_name), call };
    text_copy(attachment->key, peer.key);
    map_put(&scheduler->attachments, node_name, attachment);
    call_watch(call, pump, attachment);
}

void attachments_follow_members(struct scheduler *scheduler) {
    scoped(map_drop) struct map names = { 0 };
    member_list_keys(&scheduler->state, &names);
    if (scheduler->bus) bus_server_set_nodes(scheduler->bus, &names);
    scheduler->cluster_has_changed = true;
}

void attachments_renew(struct scheduler *scheduler) {
    MAP_FOREACH(entry, &scheduler->attachments)
        attachment_free(entry->value, &(struct err){ ERR_ABORTED, "the state has been restored from a backup" });
}

void attachments_free(struct scheduler *scheduler) {
    MAP_FOREACH(entry, &scheduler->attachments)
        attachment_free(entry->value, &(struct err){ ERR_UNAVAILABLE, "the scheduler is stopping" });
}
