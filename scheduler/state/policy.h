/* A workspace's idle policy, time limit and retention of snapshots: what a request may ask for, and the defaults. */
#pragma once

#include "scheduler/state/state.h"

/* What a placement's policies point to. */
struct policies {
    Bothy__V1__IdlePolicy idle;
    Google__Protobuf__Duration idle_times[3], max_age;
    Bothy__V1__Retention retention;
};

/* Lays what is wanted, which may be NULL, over the draft's own policies or the defaults. */
int policy_apply(Placement *draft, const Bothy__V1__IdlePolicy *idle, const Bothy__V1__Retention *retention,
                 struct policies *room, struct err *err);
/* NULL leaves the draft's as it is. */
int policy_limit_time(Placement *draft, const Bothy__V1__TimeLimit *limit, int64_t now_us, struct err *err);
/* As spec_difference. */
const char *policy_difference(const Placement *existing, const Bothy__V1__IdlePolicy *idle,
                              const Bothy__V1__Retention *retention);
