/* A service as the API tells it. */
#pragma once

#include "nodelet/init/service/service.h"

struct portrait {
    Bothy__V1__Service service;
    ServiceSpec empty_spec;
    Google__Protobuf__Timestamp start_time, restart_time;
    struct ending_message ending;
};
/* The result points into *room and into the service. */
Bothy__V1__Service *portrait_of(const struct service *service, struct portrait *room);

/* Fills *err with SERVICE_FAILED, the cause and the end of the last run's output. Returns -1. */
int portrait_failure(const struct service *service, struct err *err);
