#include "nodelet/volume/volumes.h"

#include "common/base/mem.h"

struct volumes {
    struct loop *loop;
};

struct volumes *volumes_open(struct loop *loop, struct runtime *runtime, struct err *err) {
    return mem_copy(&(struct volumes){ loop }, sizeof(struct volumes));
}

void volumes_close(struct volumes *volumes) { free(volumes); }

void volumes_apply(struct volumes *volumes, const Bothy__Internal__V1__Placement *placement,
                   struct container *container, disk_done_fn *done, void *ctx) {
    done(ctx, &(struct err){ ERR_UNIMPLEMENTED, "this node has no volumes" });
}

void volumes_adopt(struct volumes *volumes, const Bothy__Internal__V1__Placement *placement) {}

void volumes_release(struct volumes *volumes, const char *id) {}
