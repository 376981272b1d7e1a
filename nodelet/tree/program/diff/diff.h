/* Compares two disks as containers would see them, each on top of the same image. The image is walked only where one
 * disk hides what the other does not. */
#pragma once

#include "nodelet/tree/program/flow.h"
#include "nodelet/tree/program/overlay/stack.h"
#include "proto/wire/method.h"

typedef Bothy__V1__SnapshotServiceDiffRequest DiffRequest;

/* Each write is one packed SnapshotServiceDiffResponse. A request for text needs patch_prepare. */
int diff_disks(int before_fd, int after_fd, const struct stack *image, const DiffRequest *request, struct sink sink,
               struct err *err);
