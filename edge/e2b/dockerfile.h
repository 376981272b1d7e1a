/* A template's steps as a Dockerfile, whose context has each upload under files/HASH/. Pure. */
#pragma once

#include "common/base/buf.h"
#include "common/base/err.h"

#include <jansson.h>

struct template_base {
    const char *image;
    const char *user; /* NULL for an image that is no template, which then gets E2B's user and directory. */
};

/* `labels` is an object of strings that need no quoting. */
int dockerfile_write(const json_t *template, struct template_base base, json_t *labels, struct buf *out,
                     struct err *err);
bool dockerfile_is_word(const char *text); /* As a hash, a user, a mode and an image's name must be. */
