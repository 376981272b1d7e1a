#include "proto/wire/describe.h"

#include "common/base/mem.h"
#include "proto/wire/method.h"

Bothy__V1__Workspace *describe_workspace(const Bothy__Internal__V1__Placement *placement,
                                         const Bothy__Internal__V1__PlacementStatus *status,
                                         const Bothy__Internal__V1__CallHeader *caller) {
    Google__Protobuf__Timestamp create_time = timestamp_from_us(placement->create_time_us),
                                limit_time = timestamp_from_us(placement->limit_time_us);
    scoped(drop_mem) Bothy__V1__Mount **mounts = mem_alloc(placement->n_attachments + 1, sizeof *mounts);
    for (size_t i = 0; i < placement->n_attachments; i++) mounts[i] = placement->attachments[i]->mount;
    Bothy__V1__Workspace view = BOTHY__V1__WORKSPACE__INIT;
    view.id = placement->id;
    view.name = placement->name;
    view.tenant = placement->tenant;
    view.project = placement->project;
    view.state = status->state;
    view.state_reason = status->reason;
    view.state_message = status->message;
    view.image = placement->image;
    view.image_digest = placement->image_digest;
    view.resources = placement->resources;
    view.n_env = caller->scopes & SCOPE_EXEC ? placement->n_env : 0; /* It may hold secrets. */
    view.env = (void *)placement->env;
    view.n_labels = placement->n_labels;
    view.labels = (void *)placement->labels;
    view.node = placement->node;
    view.create_time = &create_time;
    view.idle = placement->idle;
    view.activity = status->activity;
    view.retention = placement->retention;
    view.egress = placement->egress;
    view.scheduling = placement->scheduling;
    view.storage = status->storage;
    view.generation = (uint32_t)placement->generation;
    view.release = placement->release;
    view.task = placement->task;
    view.limit_time = placement->limit_time_us ? &limit_time : NULL;
    view.limit_step = placement->limit_step;
    view.n_mounts = placement->n_attachments;
    view.mounts = mounts;
    if (placement->origin) {
        view.origin_workspace_id = placement->origin->workspace_id;
        view.origin_snapshot = placement->origin->snapshot;
    }
    return message_clone(&view);
}
