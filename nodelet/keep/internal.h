/* What keeper.c and ward.c share, and nothing else may include. */
#pragma once

#include "nodelet/keep/keeper.h"
#include "nodelet/keep/ward.h"

#include "common/metric.h"

#include <sys/queue.h>

/* Embed it first in a struct from mem_new, which is freed after `end`. */
struct voyage {
    struct trip trip;
    struct keeper *keeper;
    struct ward *ward;                    /* NULL for an image. */
    bool is_awaited, is_routine;          /* The second is what it counts as while it runs. */
    void (*begin)(struct voyage *voyage); /* On the loop, when its turn has come. Optional. */
    trip_fn *run;
    disk_done_fn *end;
    void *ctx;
    TAILQ_ENTRY(voyage) link;
};

struct keeper {
    struct loop *loop;
    const struct pool *pool;
    struct bus_client *scheduler;
    struct store_guest *store;
    struct image_settings images;
    struct map image_fetches; /* By "tenant/project/digest". */
    struct map image_uses;    /* By digest: when a sweep last found it in use. */
    bool is_emptying_trash;
    TAILQ_HEAD(voyages, voyage) awaited, routine, running;
    size_t running_count, routine_count;
    LIST_HEAD(, ward) wards;
    struct task dispatch;
    struct timer *round;
    struct metrics_source metrics;
    bool is_stopped;
};

/* keeper.c */
void voyage_submit(struct keeper *keeper, struct voyage *voyage);
void voyage_hurry(struct voyage *voyage); /* Somebody waits for it now. It must not have begun. */
void voyage_cancel(struct voyage *voyage);

/* ward.c */
bool ward_is_free(const struct ward *ward);
void ward_embark(struct voyage *voyage);
void ward_disembark(struct voyage *voyage);
void wards_make_round(void *keeper);
void wards_write_metrics(void *keeper, struct buf *out);
