/* What the files of this folder share. A watch is the budgets of one tenant. */
#pragma once

#include "billing/budget/budgets.h"
#include "billing/budget/stored.h"

struct budgets {
    struct billing *billing;
    struct map watches;   /* By tenant. */
    struct map unsettled; /* Those that may have something to judge, count or save. */
    struct task settle;
    struct timer *tick;
    uint64_t tick_second;
    size_t job_count;
    struct herald *herald;
    LIST_HEAD(, waiter) waiters;
};

struct tenant_watch {
    struct budgets *set;
    struct terms terms;
    struct stretch stretch; /* The present one. */
    struct map gauges;      /* By name. */
    Cap **retired;
    size_t retired_count;

    uint64_t cut_second, restart_count;
    uint64_t expiry_second; /* When the stretch or a budget's period ends. */
    struct counting *counting;
    bool count_is_due; /* None has been made, or begun, since something that it would depend on changed. */

    uint64_t version, saved_version;
    struct saving *saving;
    uint64_t not_before_ms; /* After a job has failed. */
    struct err failure;
};

/* watch.c */

struct tenant_watch *watch_of(struct budgets *set, const char *tenant); /* Makes it if need be. */
void watch_restart(struct tenant_watch *watch);                         /* With new terms and a new cut. */
void watch_touch(struct tenant_watch *watch);                           /* Its budgets are to be judged again. */
void watch_note_change(struct tenant_watch *watch);                     /* They are to be saved and published too. */
void watch_end_job(struct tenant_watch *watch, const struct err *err);

/* count.c */

void count_start(struct tenant_watch *watch);

/* calls.c */

void waiters_check(struct budgets *set);

/* herald.c: the stream to the scheduler. */

struct herald *herald_new(struct budgets *set, struct err *err);
void herald_free(struct herald *herald); /* Accepts NULL. */
void herald_note_change(struct herald *herald);
bool herald_is_confirmed(const struct herald *herald); /* The nodes enforce the holds as they are now. */
