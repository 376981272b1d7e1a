#include "scheduler/attachment.h"

#include "common/base/log.h"
#include "common/base/text.h"
#include "scheduler/api/waiter.h"
#include "scheduler/charters.h"
#include "scheduler/directory.h"
#include "scheduler/holds.h"
#include "scheduler/state/lifecycle.h"
#include "scheduler/state/volume.h"

struct attachment {
    struct scheduler *scheduler;
    struct node *node;
    struct call *call;
    bool introduced;
};

void attachment_send(struct scheduler *scheduler, const char *node_name, const Order *order) {
    const struct attachment *attachment = map_get(&scheduler->attachments, node_name);
    call_send(attachment->call, order);
}

void attachment_send_order(struct scheduler *scheduler, struct workspace *workspace) {
    enum order due = lifecycle_take_order(&scheduler->state, workspace);
    if (due == ORDER_NONE) return;
    Order order = ORDER_INIT;
    if (due == ORDER_RUN) {
        order.order_case = ORDER(RUN);
        order.run = workspace->stored->placement;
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

void attachment_send_volume_orders(struct scheduler *scheduler) {
    volume_take_orders(&scheduler->state, order_volume_deleted, scheduler);
    scheduler_flush(scheduler);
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

static int take_report(struct attachment *attachment, const Bothy__Internal__V1__PlacementServiceAttachRequest *report,
                       struct err *err) {
    struct scheduler *scheduler = attachment->scheduler;
    struct node *node = attachment->node;
    if (!attachment->introduced) {
        if (!report->info) return err_set(err, ERR_MALFORMED, 0, "a node's first report must describe it");
        attachment->introduced = true;
        bool has_moved = !node->info || !text_equal(node->info->address, report->info->address);
        lifecycle_attach(node, report->info);
        charters_attach(scheduler, node, has_moved);
        holds_give(scheduler, node);
        directory_publish_node(scheduler->directory, node);
    }
    for (size_t i = 0; i < report->n_statuses; i++) {
        if (lifecycle_report(&scheduler->state, node, report->statuses[i], err) < 0) log_warn("ignored: %s", err->text);
        struct workspace *workspace = map_get(&node->workspaces, report->statuses[i]->id);
        if (workspace) workspace->enquiry_number = report->enquiry_number;
        scheduler_flush(scheduler);
        if (node->ready) scheduler_settle(scheduler, report->statuses[i]->id);
    }
    for (size_t i = 0; i < report->n_volumes; i++) {
        int stray = volume_report(&scheduler->state, node, report->volumes[i], err);
        if (stray < 0) log_warn("ignored: %s", err->text);
        if (stray > 0) order_volume_deleted(scheduler, node, report->volumes[i]->id);
        scheduler_flush(scheduler);
    }
    if (report->charter_number) {
        charters_note_confirmed(scheduler, node, report->charter_number);
        waiters_check_replies(scheduler);
    }
    if (report->holds_number) {
        node->holds_number = report->holds_number;
        holds_confirm(scheduler);
    }
    if (report->listed && !node->ready) {
        log_info("node %s is ready, with %zu workspaces", node->name, node->workspaces.count);
        node->ready = true;
        charters_give_all(scheduler, node);
        settle_all(scheduler, node);
        attachment_send_volume_orders(scheduler);
    }
    return 0;
}

static void pump(void *ctx) {
    struct attachment *attachment = ctx;
    const Bothy__Internal__V1__PlacementServiceAttachRequest *report;
    struct err err = { ERR_ABORTED, "it has finished reporting" };
    enum call_event event;
    while ((event = call_receive(attachment->call, &report, &err)) == CALL_MESSAGE)
        if (take_report(attachment, report, &err) < 0) break;
    if (event != CALL_WAIT) attachment_free(attachment, &err);
}

void attachment_accept(struct scheduler *scheduler, struct call *call, const char *node_name) {
    struct attachment *attachment = map_get(&scheduler->attachments, node_name);
    if (attachment)
        attachment_free(attachment, &(struct err){ ERR_ABORTED, "a nodelet with its key has attached anew" });
    attachment = mem_new(struct attachment);
    *attachment = (struct attachment){ scheduler, state_node(&scheduler->state, node_name), call, false };
    map_put(&scheduler->attachments, node_name, attachment);
    call_watch(call, pump, attachment);
}

void attachments_free(struct scheduler *scheduler) {
    MAP_FOREACH(entry, &scheduler->attachments)
        attachment_free(entry->value, &(struct err){ ERR_UNAVAILABLE, "the scheduler is stopping" });
}
