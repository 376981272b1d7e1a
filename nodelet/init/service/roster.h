/* The set of services, as this folder's handlers see it. A service lasts until the next services_step, so a call that
 * goes on finds it again by name. */
#pragma once

#include "nodelet/init/service/service.h"
#include "nodelet/init/service/services.h"

struct services {
    struct setting setting;
    struct map by_name;
    bool loaded;
};

int services_load(struct services *services, struct err *err); /* Once it has succeeded, it does nothing. */
struct service *services_find(struct services *services, const char *name, struct err *err); /* Loads them. */
struct service *services_add(struct services *services, const char *name, struct err *err);
