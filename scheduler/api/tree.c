/* TreeService. A node gets URLs only for the packs of tenants that have something on it, and writes only under its own.
 */
#include "bothy/internal/v1/tree.pb-c.h"
#include "bothy/v1/types.pb-c.h"
#include "common/base/clock.h"
#include "common/base/err.h"
#include "common/base/mem.h"
#include "common/crypto.h"
#include "common/store/store.h"
#include "proto/call.h"
#include "proto/seal.h"
#include "proto/tree/chunk.h"
#include "proto/wire/message.h"
#include "proto/wire/method.h"
#include "scheduler/api/api.h"
#include "scheduler/api/waiter.h"
#include "scheduler/charters.h"
#include "scheduler/saving/collector.h"
#include "scheduler/saving/saver.h"
#include "scheduler/scheduler.h"
#include "scheduler/state/custody.h"
#include "scheduler/state/image.h"
#include "scheduler/state/state.h"

#include <string.h>
#include <sys/param.h>

static void sign(struct scheduler *scheduler, struct call *call, const struct sight *sight,
                 const Bothy__Internal__V1__TreeServiceSignRequest *request) {
    struct pack_id own = seal_pack_id(request->subject->id, request->subject->generation);
    if (request->pack_id.len != PACK_ID_BYTES) return call_refuse(call, ERR_MALFORMED, "that is no pack's id");
    if (request->writes && (!sight->may_write || memcmp(request->pack_id.data, &own, PACK_ID_BYTES / 2) != 0))
        return call_refuse(call, ERR_PERMISSION_DENIED, "that pack is not this node's to write");
    scoped(drop_mem) char *name = collector_pack_name(sight->owner, (const struct pack_id *)request->pack_id.data);
    scoped(drop_mem) char *url = store_sign(scheduler->store, name, request->writes);
    Bothy__Internal__V1__TreeServiceSignResponse response = BOTHY__INTERNAL__V1__TREE_SERVICE_SIGN_RESPONSE__INIT;
    response.url = url;
    call_reply(call, &response);
}

static void commit(struct scheduler *scheduler, const struct node *node, struct call *call, const void *request) {
    const char *trouble = saver_trouble(scheduler->saver);
    if (trouble) return call_refuse(call, ERR_UNAVAILABLE, "nothing can be stored while %s; try again", trouble);
    char spare_id[ID_CHARS + 1];
    crypto_random_word(spare_id, ID_CHARS);
    struct err err;
    if (custody_commit(&scheduler->state, node, request, spare_id, &err) < 0) return call_close(call, &err);
    waiter_reply_when_saved(
        scheduler, call,
        &(Bothy__Internal__V1__TreeServiceCommitResponse)BOTHY__INTERNAL__V1__TREE_SERVICE_COMMIT_RESPONSE__INIT);
}

/* Returns false, with the call still open, unless the subject is a project's image. */
static bool serve_own_image(struct scheduler *scheduler, const struct node *node, struct call *call,
                            const Subject *subject, const void *request) {
    const struct state *state = &scheduler->state;
    if (!subject || subject->kind != SUBJECT_KIND(IMAGE) ||
        !charters_were_given(scheduler, node, subject->tenant, subject->project))
        return false;
    scoped(drop_message) Manifest *manifest = image_own_manifest(state, subject->tenant, subject->project, subject->id);
    if (!manifest) return false;
    struct sight sight = { BOTHY__INTERNAL__V1__TREE_SERVICE_LOOK_RESPONSE__INIT, subject->tenant };
    StoredBlob *blobs[IMAGE_LAYERS_MAX];
    sight.look.blobs = blobs;
    for (size_t i = 0; i < MIN(manifest->n_layers, IMAGE_LAYERS_MAX); i++)
        sight.look.n_blobs += !!(blobs[sight.look.n_blobs] = (StoredBlob *)state_get(
                                     state, KIND_BLOB, state_key(subject->tenant, manifest->layers[i]->digest).text));
    struct key key = state_project_key(subject->tenant, subject->project, subject->id);
    sight.look.manifest = ((const StoredManifest *)state_get(state, KIND_MANIFEST, key.text))->packed;
    call_method(call)->id == METHOD_TREE_SIGN ? sign(scheduler, call, &sight, request) : call_reply(call, &sight.look);
    return true;
}

void api_tree_ask(struct scheduler *scheduler, const struct node *node, struct call *call, const void *request) {
    enum method_id method = call_method(call)->id;
    const Subject *subject = message_get_message(request, "subject");
    struct sight sight;
    struct err err;
    /* Its opening list may yet bring what the state lacks. */
    if (!node->ready) return call_refuse(call, ERR_UNAVAILABLE, "the node has not attached yet; try again");
    if (method == METHOD_TREE_COMMIT) return commit(scheduler, node, call, request);
    if (serve_own_image(scheduler, node, call, subject, request)) return;
    if (custody_look(&scheduler->state, node, subject, &sight, &err) < 0) return call_close(call, &err);
    if (method == METHOD_TREE_SIGN) return sign(scheduler, call, &sight, request);
    /* A node takes what it sees here for stored. */
    const struct workspace *workspace = state_workspace(&scheduler->state, subject->id);
    workspace &&state_is_saved(&scheduler->state, workspace) ? call_reply(call, &sight.look)
                                                             : waiter_reply_when_saved(scheduler, call, &sight.look);
}

Bothy__V1__Storage *api_describe_storage(struct storage_view *room, const Bothy__V1__Storage *reported,
                                         const Custody *custody, int64_t create_time_us) {
    const Commit *commit = custody ? custody->commit : NULL;
    int64_t time_us = commit ? commit->time_us : create_time_us;
    room->storage = reported ? *reported : (Bothy__V1__Storage)BOTHY__V1__STORAGE__INIT;
    if (reported && (!reported->behind || (!reported->behind->seconds && !reported->behind->nanos)))
        return &room->storage;
    if (reported) (void)timestamp_to_us(reported->time, "time", &time_us, &(struct err){ 0 });
    room->time = timestamp_from_us(time_us);
    room->behind = duration_from_ms((uint64_t)MAX(clock_wall_us() - time_us, 1000) / 1000);
    if (!reported && commit) room->storage.time = &room->time;
    room->storage.behind = &room->behind;
    return &room->storage;
}
