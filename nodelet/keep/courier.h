/* A courier speaks to the scheduler and the store about one subject. Every call blocks, on the courier's own thread,
 * and rides out a change of scheduler. */
#pragma once

#include "bothy/internal/v1/tree.pb-c.h"
#include "common/store/store.h"
#include "common/thread.h"
#include "nodelet/container/host/pool.h"
#include "proto/bus/bus.h"
#include "proto/tree/chunk.h"
#include <stdatomic.h>

/* How long it goes on trying while the scheduler or the store is away. */
#define COURIER_PATIENCE_MS 10000

typedef Bothy__Internal__V1__Subject Subject;
typedef Bothy__Internal__V1__Commit Commit;
typedef Bothy__Internal__V1__Head Head;
typedef Bothy__Internal__V1__SnapshotRecord SnapshotRecord;
typedef Bothy__Internal__V1__TreeServiceLookResponse Look;
typedef Bothy__Internal__V1__TreeServiceCommitRequest CommitRequest;
#define SUBJECT_KIND(name) BOTHY__INTERNAL__V1__SUBJECT_KIND__SUBJECT_KIND_##name

struct image_settings {
    char *dir, *cache_dir;
    uint64_t layer_bytes_max; /* Of a project's image, unpacked. */
};

/* It borrows all of this. */
struct courier {
    struct loop *loop;
    struct bus_client *scheduler; /* NULL if there is none. */
    struct store_guest *store;
    const struct pool *pool;
    const struct image_settings *images;
    struct thread *_Atomic thread;
    atomic_bool cancelled;
    Subject subject;
    uint64_t sent_bytes;
};

/* Each result is for message_free, or NULL. */
Look *courier_look(struct courier *courier, struct err *err);
Head *courier_read_head(struct courier *courier, ProtobufCBinaryData place, struct err *err);
/* Writes the head, and makes it the one after that which `look` shows. */
Commit *courier_commit(struct courier *courier, const Look *look, const Head *head, int64_t time_us,
                       uint64_t size_bytes, struct err *err);

int courier_put(struct courier *courier, struct slice pack_id, struct slice pack, struct err *err);
int courier_get(struct courier *courier, struct slice pack_id, uint32_t offset, uint32_t length, struct buf *out,
                struct err *err);
