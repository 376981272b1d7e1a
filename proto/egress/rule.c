#include "proto/egress/rule.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "common/base/mem.h"
#include "common/base/text.h"

#define LABEL_CHARS_MAX 63

static const struct preset {
    const char *name;
    const char *hosts[8]; /* One that starts with a dot is a suffix. */
} presets[] = {
    { "npm", { "registry.npmjs.org", "registry.yarnpkg.com" } },
    { "pypi", { "pypi.org", "files.pythonhosted.org" } },
    { "apt",
      { "deb.debian.org", "security.debian.org", "archive.ubuntu.com", ".archive.ubuntu.com", "security.ubuntu.com",
        "ports.ubuntu.com" } },
    { "github",
      { "github.com", "api.github.com", "codeload.github.com", "raw.githubusercontent.com",
        "objects.githubusercontent.com", "release-assets.githubusercontent.com" } },
    { "project", { PEER_SUFFIX } },
};

bool host_is_valid(const char *name, size_t len) {
    size_t start = 0;
    for (size_t i = 0; i < len; i++) {
        if (name[i] == '.' && i > start)
            start = i + 1;
        else if (i - start >= LABEL_CHARS_MAX ||
                 !(isalnum((unsigned char)name[i]) || name[i] == '_' || (name[i] == '-' && i > 0)))
            return false;
    }
    return len <= HOST_CHARS_MAX && start > 0 && start < len && !isdigit((unsigned char)name[start]);
}

static bool name_matches(const char *pattern, size_t len, const char *name) {
    size_t name_len = strlen(name);
    if (pattern[0] == '.' ? name_len <= len : name_len != len) return false;
    return strncasecmp(name + name_len - len, pattern, len) == 0;
}

bool host_is_peer(const char *name) { return name_matches(PEER_SUFFIX, strlen(PEER_SUFFIX), name); }

static bool preset_has(const struct preset *preset, const char *name) {
    for (const char *const *host = preset->hosts; *host; host++)
        if (name_matches(*host, strlen(*host), name)) return true;
    return false;
}

static bool parse_ports(const char *text, struct rule *rule) {
    const char *dash = strchrnul(text, '-');
    scoped(drop_mem) char *head = mem_copy(text, (size_t)(dash - text));
    uint64_t first, last;
    if (!text_parse_u64(head, &first) || !text_parse_u64(*dash ? dash + 1 : head, &last)) return false;
    rule->first_port = (uint16_t)first;
    rule->last_port = (uint16_t)last;
    return first >= 1 && first <= last && last <= UINT16_MAX;
}

/* Returns its kind, or 0. */
static enum rule_kind parse_subject(const char *start, size_t len, struct rule *rule) {
    scoped(drop_mem) char *subject = mem_copy(start, len);
    if (range_parse(subject, &rule->range)) return RULE_RANGE;
    if (strcasecmp(subject, "public") == 0) return RULE_PUBLIC;
    for (rule->preset = presets; rule->preset < presets + COUNT_OF(presets); rule->preset++)
        if (strcasecmp(subject, rule->preset->name) == 0) return RULE_PRESET;
    rule->preset = NULL;
    if (len > 0 && subject[len - 1] == '.') len--;
    bool wild = text_after(subject, "*.") && len > 2;
    if (wild) subject[0] = 'x';
    rule->name = start + wild;
    rule->name_len = len - wild;
    return !host_is_valid(subject, len) ? 0 : wild ? RULE_SUFFIX : RULE_HOST;
}

static const char *advice(const char *text, enum rule_kind kinds) {
    if (strstr(text, "://")) return "give the URL's host alone";
    if (kinds == RULE_RANGE) return "give an address or a range, such as 10.1.2.3:5432 or 10.1.0.0/16";
    if (kinds == RULE_ANY_NAME) return "give a name, such as api.example.com or *.example.com";
    if (text_equal(text, "*")) return "the whole internet is `public`";
    return "give a name (api.example.com, *.example.com), an address or a range, or one of npm, pypi, apt, github, "
           "project and public";
}

int rule_parse(const char *text, enum rule_kind kinds, struct rule *ret_rule, struct err *err) {
    struct rule rule = { .text = text, .last_port = UINT16_MAX };
    const char *start = text, *end = strchrnul(text, ':'), *ports = end;
    if (text[0] == '[' && strchr(text, ']')) {
        start++;
        ports = (end = strchr(text, ']')) + 1;
    } else if (*end && strchr(end + 1, ':')) { /* IPv6, which needs brackets to take a port. */
        ports = end = strchr(text, '\0');
    }
    rule.kind = parse_subject(start, (size_t)(end - start), &rule);
    if (!(rule.kind & (start == text ? kinds : kinds & RULE_RANGE)))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "\"%.100s\" is not a rule that fits here; %s", text,
                       advice(text, kinds));
    if (*ports && (*ports != ':' || strlen(ports) > strlen(":65535-65535") || !parse_ports(ports + 1, &rule)))
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "\"%.100s\" has no valid port; end it in :443 or :8000-8100, with ports from 1 to 65535", text);
    *ret_rule = rule;
    return 0;
}

int rule_parse_https(const char *text, struct rule *ret_rule, struct err *err) {
    if (rule_parse(text, RULE_ANY_NAME, ret_rule, err) < 0) return -1;
    if (!ret_rule->first_port) ret_rule->first_port = ret_rule->last_port = HTTPS_PORT;
    return 0;
}

static bool covers_host(const struct rule *rule, struct target target) {
    if (rule->kind == RULE_PUBLIC) return !host_is_peer(target.name);
    if (rule->kind == RULE_RANGE) return target.address && range_holds(rule->range, *target.address);
    if (rule->kind == RULE_PRESET) return preset_has(rule->preset, target.name);
    return name_matches(rule->name, rule->name_len, target.name);
}

static bool covers_port(const struct rule *rule, uint16_t port) {
    return port >= rule->first_port && port <= rule->last_port;
}

bool rule_allows(const struct rule *rule, struct target target) {
    return (!target.port || covers_port(rule, target.port)) && !(rule->kind == RULE_RANGE && target.name[0]) &&
           covers_host(rule, target);
}

bool rule_denies(const struct rule *rule, struct target target) {
    return covers_port(rule, target.port) && covers_host(rule, target);
}

struct rule_text rule_for(const char *host, uint16_t port) {
    struct rule_text rule;
    bool v6 = strchr(host, ':');
    if (port)
        (void)snprintf(rule.text, sizeof rule.text, "%s%s%s:%u", v6 ? "[" : "", host, v6 ? "]" : "", port);
    else
        text_copy(rule.text, host);
    return rule;
}

struct rule_text rule_suggest(const char *host, uint16_t port) {
    for (size_t i = 0; i < COUNT_OF(presets) && !host_is_peer(host); i++)
        if (preset_has(&presets[i], host)) return rule_for(presets[i].name, 0);
    return rule_for(host, port);
}
