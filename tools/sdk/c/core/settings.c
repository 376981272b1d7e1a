#include "tools/sdk/c/core/settings.h"

#include "common/base/mem.h"
#include "common/base/text.h"
#include "tools/sdk/c/core/options.h"

#include <stdio.h>
#include <strings.h>

#define SCHEME "https://"
#define HTTPS_PORT 443

static int bad_url(const char *text, const char *problem, struct err *err) {
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "the cluster's URL \"%.200s\" %s; write it as https://HOST[:PORT]",
                   text, problem);
}

int url_parse(const char *text, struct url *ret_url, struct err *err) {
    /* What stands before an @ may be a password, so it is not repeated. */
    if (strchr(text, '@')) return bad_url(strrchr(text, '@'), "has a user's name in it", err);
    if (strncasecmp(text, SCHEME, strlen(SCHEME)) != 0) return bad_url(text, "does not start with " SCHEME, err);
    scoped(drop_mem) char *authority = mem_strdup(text + strlen(SCHEME));
    char *path = authority + strcspn(authority, "/?#");
    if (path[strspn(path, "/")]) return bad_url(text, "has a path", err);
    *path = '\0';
    for (char *c = authority; *c; c++)
        if (*c >= 'A' && *c <= 'Z') *c += 'a' - 'A';

    bool bracketed = authority[0] == '[';
    const char *host = authority + bracketed;
    size_t len = strspn(host, bracketed ? "0123456789abcdef:." : "abcdefghijklmnopqrstuvwxyz0123456789.-_");
    if (len == 0 || len > HOST_CHARS_MAX || (bracketed && host[len] != ']'))
        return bad_url(text, "has no valid host", err);
    const char *rest = host + len + bracketed;
    if (rest[0] && rest[0] != ':') return bad_url(text, "has no valid host", err);
    uint64_t port = HTTPS_PORT;
    if (rest[0] && (!text_parse_u64(rest + 1, &port) || port == 0 || port > UINT16_MAX))
        return bad_url(text, "has no valid port", err);

    *ret_url = (struct url){ .port = (uint16_t)port };
    memcpy(ret_url->host, host, len);
    size_t host_end = (size_t)(rest - authority);
    memcpy(ret_url->authority, authority, host_end);
    if (port != HTTPS_PORT)
        (void)snprintf(ret_url->authority + host_end, sizeof ret_url->authority - host_end, ":%u", ret_url->port);
    return 0;
}

void settings_fill(struct bothy_settings *settings, const struct bothy_settings *more) {
    if (!is_set(settings->url)) settings->url = more->url;
    if (!is_set(settings->token)) settings->token = more->token;
    if (!is_set(settings->admin_token)) settings->admin_token = more->admin_token;
    if (!is_set(settings->ca_file)) settings->ca_file = more->ca_file;
}

static bool same_cluster(const char *one, const char *other) {
    struct url a, b;
    struct err ignored;
    return url_parse(one, &a, &ignored) == 0 && url_parse(other, &b, &ignored) == 0 &&
           text_equal(a.authority, b.authority);
}

void settings_fill_from_profile(struct bothy_settings *settings, const struct bothy_settings *profile) {
    if (!is_set(settings->url) || same_cluster(settings->url, profile->url)) settings_fill(settings, profile);
}

bool is_header_word(const char *text) {
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        if (*c <= ' ' || *c > '~') return false;
    return true;
}
