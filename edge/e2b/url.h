/* Paths and queries. Pure. What they give is UTF-8 with no NUL. */
#pragma once

#include "common/base/buf.h"

#include <jansson.h>

/* Undoes percent-encoding, and with `plus` that of a form's spaces. The caller frees it. NULL if it is no such text. */
char *url_decode(struct slice text, bool plus);
json_t *url_read_query(const char *query); /* An object of strings, or NULL likewise. */
/* Whether the path, up to any "?", is the pattern, in which each of at most two stars stands for one component. */
bool url_match(const char *pattern, const char *path, struct slice ret_words[2]);
/* As an absolute path with no "." or "..", and so never above its root. The caller frees it. */
char *url_confine(const char *path);
