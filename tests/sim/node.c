/* A nodelet, as far as the scheduler can tell: it obeys, writes, stores, and goes on running while it is cut off. */
#include "tests/sim/sim.h"

#include "proto/tree/chunk.h"

#include <sys/param.h>

#define RETRY_MS 1500

static bool is_stored(const struct copy *copy) { return copy->stored_writes == copy->writes; }

static void report(unsigned number, unsigned workspace, bool is_listing) {
    const struct model_node *node = &sim.nodes[number];
    const struct copy *copy = &node->copies[workspace];
    struct short_text id = workspace_id(workspace);
    PlacementStatus status = BOTHY__INTERNAL__V1__PLACEMENT_STATUS__INIT;
    status.id = id.text;
    status.gone = !copy->placement;
    if (copy->placement) {
        bool is_leaving = copy->placement->leaving;
        status.placement = is_listing ? copy->placement : NULL;
        status.generation = copy->placement->generation;
        status.revision = copy->has_arrived ? copy->placement->revision : 0;
        status.state = !copy->has_arrived ? WORKSPACE_STATE(STARTING)
                       : is_leaving       ? WORKSPACE_STATE(STOPPED)
                                          : WORKSPACE_STATE(RUNNING);
        status.handed_over = copy->has_arrived && is_leaving && is_stored(copy);
    }
    if (node->session) post((struct packet){ STATUS, number, .session = node->session }, &status);
}

static void drop(unsigned number, unsigned workspace) {
    struct copy *copy = &sim.nodes[number].copies[workspace];
    message_free(copy->placement);
    *copy = (struct copy){ 0 };
    report(number, workspace, false);
}

static void run(unsigned number, const Placement *placement) {
    unsigned workspace = workspace_number(placement->id);
    struct copy *copy = &sim.nodes[number].copies[workspace];
    struct promise *promise = &sim.promises[workspace];
    require(placement->generation != promise->generation || promise->node == number); /* One node for a generation. */
    require(!copy->placement || copy->placement->generation == placement->generation);
    require((number == 0) == text_equal(placement->tenant, "dedicated"));
    if (placement->generation > promise->generation) {
        promise->generation = placement->generation;
        promise->node = number;
    }
    if (!copy->placement) copy->has_arrived = (uint32_t)placement->generation == 1;
    if (!copy->placement || placement->revision > copy->placement->revision) {
        message_free(copy->placement);
        copy->placement = message_clone(placement);
    }
    report(number, workspace, false);
}

static void obey(unsigned number, const Order *order) {
    if (order->order_case == ORDER(RUN)) return run(number, order->run);
    unsigned workspace = workspace_number(order->delete_); /* Or `dismiss`, which shares its place. */
    struct copy *copy = &sim.nodes[number].copies[workspace];
    if (order->order_case == ORDER(DELETE)) require(sim.promises[workspace].is_deleted);
    copy->is_dismissed = true;
    if (order->order_case == ORDER(DELETE) || is_stored(copy)) drop(number, workspace);
}

static Subject subject_of(const struct copy *copy) {
    Subject subject = BOTHY__INTERNAL__V1__SUBJECT__INIT;
    subject.kind = SUBJECT_KIND(WORKSPACE);
    subject.id = copy->placement->id;
    subject.generation = copy->placement->generation;
    return subject;
}

/* A commit's time carries its disk. */
static void on_looked(const struct packet *packet, struct copy *copy) {
    const Bothy__Internal__V1__TreeServiceLookResponse *look = packet->message;
    if (!look) return copy->is_dismissed ? drop(packet->node, packet->workspace) : (void)0;
    if (look->replaced && !copy->is_dismissed) return;
    if (!copy->has_arrived) {
        copy->writes = copy->stored_writes = look->commit ? (uint64_t)look->commit->time_us : 0;
        copy->has_arrived = true;
        bool is_latest = copy->placement->generation == sim.promises[packet->workspace].generation;
        require(!is_latest ||
                copy->writes >= sim.promises[packet->workspace].stored_writes); /* Nothing stored is lost. */
        return report(packet->node, packet->workspace, false);
    }
    if (is_stored(copy)) return;
    struct chunk head = { .stored_bytes = 1 };
    Subject subject = subject_of(copy);
    Commit commit = BOTHY__INTERNAL__V1__COMMIT__INIT;
    commit.head = bytes_of_slice(chunk_slice(&head));
    commit.generation = subject.generation;
    commit.number = (look->commit ? look->commit->number : 0) + 1;
    commit.time_us = (int64_t)copy->writes;
    CommitRequest request = BOTHY__INTERNAL__V1__TREE_SERVICE_COMMIT_REQUEST__INIT;
    request.subject = &subject;
    request.commit = &commit;
    request.tree = commit.head;
    request.revision = copy->placement->revision;
    request.replaced = look->replaced;
    post((struct packet){ COMMIT, packet->node, packet->workspace, .generation = subject.generation }, &request);
}

static void on_committed(const struct packet *packet, struct copy *copy) {
    const CommitRequest *request = packet->message;
    struct promise *promise = &sim.promises[packet->workspace];
    copy->stored_writes = MAX(copy->stored_writes, (uint64_t)request->commit->time_us);
    if (!request->replaced) promise->stored_writes = MAX(promise->stored_writes, copy->stored_writes);
    if (copy->is_dismissed && is_stored(copy))
        drop(packet->node, packet->workspace);
    else if (copy->placement->leaving)
        report(packet->node, packet->workspace, false);
}

void node_take(const struct packet *packet) {
    struct model_node *node = &sim.nodes[packet->node];
    if (packet->kind == ORDER) return packet->session == node->session ? obey(packet->node, packet->message) : (void)0;
    struct copy *copy = &node->copies[packet->workspace];
    if (copy->placement && copy->placement->generation == packet->generation)
        packet->kind == LOOKED ? on_looked(packet, copy) : on_committed(packet, copy);
}

static void attach(unsigned number) {
    struct model_node *node = &sim.nodes[number];
    Bothy__Internal__V1__NodeInfo__ImagesEntry image = BOTHY__INTERNAL__V1__NODE_INFO__IMAGES_ENTRY__INIT,
                                               *images = &image;
    Bothy__Internal__V1__NodeInfo info = BOTHY__INTERNAL__V1__NODE_INFO__INIT;
    image.key = "default";
    image.value = "sha256:1";
    info.cpu_millicores = 8000;
    info.memory_bytes = (16 + sim.seed % 3 * 16) * GIB; /* So a third of the clusters fill up. */
    info.n_images = info.n_image_digests = 1;
    info.images = &images;
    info.image_digests = &image.value;
    node->session = ++sim.last_session;
    node->next_try_ms = sim.now_ms + 500;
    post((struct packet){ ATTACH, number, .session = node->session }, &info);
    for (unsigned i = 0; i < WORKSPACES; i++)
        if (node->copies[i].placement) report(number, i, true);
    post((struct packet){ LISTED, number, .session = node->session }, NULL);
}

void node_step(unsigned number) {
    struct model_node *node = &sim.nodes[number];
    if (sim.now_ms < node->away_until_ms)
        node->session = 0;
    else if (!node->session && sim.now_ms >= node->next_try_ms)
        attach(number);
    for (unsigned i = 0; i < WORKSPACES; i++) {
        struct copy *copy = &node->copies[i];
        if (!copy->placement) continue;
        if (copy->has_arrived && !copy->is_dismissed && !copy->placement->leaving && sim.trouble_permille)
            copy->writes += chance(10);
        if ((copy->has_arrived && is_stored(copy)) || sim.now_ms < copy->asked_ms + RETRY_MS || !node->session)
            continue;
        Subject subject = subject_of(copy);
        copy->asked_ms = sim.now_ms;
        post((struct packet){ LOOK, number, i, .generation = subject.generation }, &subject);
    }
}
