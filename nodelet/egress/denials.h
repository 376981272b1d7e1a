/* The last things that a container was denied, for the results of its commands. Pure. */
#pragma once

#include "bothy/internal/v1/gateway.pb-c.h"
#include "bothy/internal/v1/placement.pb-c.h"

#define DENIALS_MAX 16

/* A zeroed one is empty and ready. */
struct denials {
    struct denial {
        Bothy__V1__Denial *message;
        int64_t first_us, last_us;
    } *items; /* The most recent last. */
    size_t count;
};

/* One that it has already is only noted as having happened again. */
void denials_add(struct denials *denials, const Bothy__Internal__V1__Placement *placement,
                 const Bothy__V1__Denial *denial, int64_t time_us);
/* Borrows from them. Returns the count. */
size_t denials_between(const struct denials *denials, int64_t start_us, int64_t end_us,
                       Bothy__V1__Denial *out[DENIALS_MAX]);
void denials_free(struct denials *denials);
