/* The loop device of a file. It clears itself when its last user goes, so no crash can leave one behind.
 * The device keeps the file locked: that is how we know, without doubt, whether one exists. A second device for the
 * same file would let one file system be mounted twice, and destroy it. */
#pragma once

#include "common/base/err.h"
#include "common/base/text.h"

/* Finds the file's device or attaches one. Returns a descriptor that keeps it attached, and its path in /dev. */
int loopdev_open(const char *file, struct short_text *ret_device, struct err *err);
/* Waits until the file has no device. A missing file has none. */
int loopdev_await_release(const char *file, struct err *err);
