/* The saved profile: one JSON object with a version, a URL, two tokens and a CA file. */
#pragma once

#include "common/base/buf.h"
#include "common/base/err.h"

#include <bothy.h>

/* Both return a result for bothy_free, or NULL. `path` names the file in errors, and a relative CA file starts beside
 * it. profile_read takes NULL for the usual place, and fails with ERR_FILE_NOT_FOUND if there is no profile. */
const struct bothy_settings *profile_parse(struct slice text, const char *path, struct err *err);
const struct bothy_settings *profile_read(const char *path, struct err *err);
