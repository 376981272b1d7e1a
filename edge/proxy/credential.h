/* What a visitor shows to a private route, and when a browser's cookie counts. No I/O.
 *
 * All routes beneath one domain are one site to a browser, which sends any route's cookie with a request that another's
 * page makes; and the cookie must travel in other sites' frames too. So SameSite protects nothing here. The cookie
 * counts only where the browser says that the route's own page, or the person, made the request. */
#pragma once

#include "common/base/buf.h"
#include "common/net/head.h"

#define CREDENTIAL_FIELD "bothy-token"
#define CREDENTIAL_FIELD_OF_E2B "e2b-traffic-access-token"
/* Browsers take a cookie with this prefix only from the very host that it is for. */
#define CREDENTIAL_COOKIE "__Host-bothy"
#define CREDENTIAL_BYTES_MAX 255

enum credential_source { FROM_NOWHERE, FROM_FIELD, FROM_AUTHORIZATION, FROM_LINK, FROM_COOKIE };

/* Fills in the token, which is cut to the bound. */
enum credential_source credential_find(const struct http_head *request, char token[CREDENTIAL_BYTES_MAX + 1]);
bool credential_is_ours(const char *authorization); /* By its look, so another cluster's token is too. */

/* Each appends the rest, and returns true, only if there was something of ours to leave out. */
bool credential_strip_path(const char *path, struct buf *out);
bool credential_strip_cookies(const char *cookies, struct buf *out);
bool credential_is_set_by(const char *set_cookie);
void credential_write_cookie(const char *token, int64_t lifetime_s, struct buf *out);

bool credential_is_own_origin(const char *origin, const char *authority);

enum cookie_use {
    COOKIE_COUNTS,
    COOKIE_NEEDS_A_CLICK, /* Another page has sent the browser here, without the person's doing. */
    COOKIE_IS_FOREIGN,
};
enum cookie_use credential_judge_cookie(const struct http_head *request);

enum link_use {
    LINK_PASSES,    /* As a token would. No page is being opened, so there is nothing to keep it in a cookie for. */
    LINK_REDIRECTS, /* To the same URL without the secret. */
    LINK_BOUNCES,   /* The same by a page of ours, since a redirect would still be the other site's request. */
};
enum link_use credential_judge_link(const struct http_head *request);
