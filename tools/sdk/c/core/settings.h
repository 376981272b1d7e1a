/* Which cluster a client talks to, and as whom. Pure. */
#pragma once

#include "common/base/err.h"

#include <bothy.h>

#define HOST_CHARS_MAX 253

struct url {
    char host[HOST_CHARS_MAX + 1]; /* In lower case, without brackets. */
    uint16_t port;
    char authority[HOST_CHARS_MAX + sizeof "[]:65535"]; /* The same for every spelling of one address. */
};
/* "https://HOST[:PORT]", with any final slash. */
int url_parse(const char *text, struct url *ret_url, struct err *err);

/* Fills the strings that *settings lacks from `more`, which it then borrows from. */
void settings_fill(struct bothy_settings *settings, const struct bothy_settings *more);
/* The same, but only if *settings names the profile's cluster or none: its tokens must reach no other. */
void settings_fill_from_profile(struct bothy_settings *settings, const struct bothy_settings *profile);

/* Whether a token or key can travel in a header as it is: visible ASCII only. */
bool is_header_word(const char *text);
