/* A workspace as its users see it. Both the scheduler and its node answer with one. */
#pragma once

#include "bothy/internal/v1/placement.pb-c.h"
#include "proto/wire/message.h"

/* Of the status it reads the state, reason, message, activity and storage. The result is for message_free. */
Bothy__V1__Workspace *describe_workspace(const Bothy__Internal__V1__Placement *placement,
                                         const Bothy__Internal__V1__PlacementStatus *status,
                                         const Bothy__Internal__V1__CallHeader *caller);
