/* The names of images, by the grammar that registries and Docker share. Pure. */
#pragma once

#include "common/base/err.h"

#define REFERENCE_NAME_CHARS_MAX 255 /* Host and path together. */
#define REFERENCE_TAG_CHARS_MAX 128
#define REFERENCE_HUB "docker.io"
#define MANIFEST_VERSION 1 /* Of a project's image. */
#define IMAGE_LAYERS_MAX 60

struct reference {
    char host[REFERENCE_NAME_CHARS_MAX + 1]; /* With any port, in lower case. */
    char path[REFERENCE_NAME_CHARS_MAX + sizeof "library/"];
    char tag[REFERENCE_TAG_CHARS_MAX + 1]; /* "" only beside a digest. */
    char digest[sizeof "sha512:" + 128];   /* Or "". */
};
/* Fills in the defaults. */
int reference_parse(const char *text, struct reference *ret_reference, struct err *err);

struct reference_text {
    char text[sizeof(struct reference)];
};
struct reference_text reference_full(const struct reference *reference);
/* Without the defaults. An image's name is kept and shown in this form. */
struct reference_text reference_short(const struct reference *reference);
int reference_shorten(const char *text, struct reference_text *ret_name, struct err *err);
