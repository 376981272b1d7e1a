#include "tools/sdk/c/core/profile.h"

#include "common/base/fs.h"
#include "common/base/text.h"
#include "tools/sdk/c/core/options.h"
#include "tools/sdk/c/core/result.h"
#include "tools/sdk/c/core/settings.h"

#include <errno.h>
#include <jansson.h>
#include <libgen.h>

#define PROFILE_VERSION 1
#define PROFILE_BYTES_MAX (64 * KIB)
#define REMEDY "correct it, or remove it and run `sudo bothy up` for a new one"

static const struct key {
    const char *name;
    size_t offset;
} keys[] = {
    { "url", offsetof(struct bothy_settings, url) },
    { "token", offsetof(struct bothy_settings, token) },
    { "admin_token", offsetof(struct bothy_settings, admin_token) },
    { "ca_file", offsetof(struct bothy_settings, ca_file) },
};

static const char **value_of(struct bothy_settings *settings, const struct key *key) {
    return (const char **)((char *)settings + key->offset);
}

static char *choose_path(const char *path, struct err *err) {
    if (path) return mem_strdup(path);
    const char *config = secure_getenv("XDG_CONFIG_HOME"), *home = secure_getenv("HOME");
    /* The XDG specification says to ignore a relative one. */
    if (config && config[0] == '/') return mem_printf("%s/bothy/profile.json", config);
    if (is_set(home)) return mem_printf("%s/.config/bothy/profile.json", home);
    err_set(err, ERR_FILE_NOT_FOUND, 0, "the profile has no place; set HOME or XDG_CONFIG_HOME");
    return NULL;
}

static int check(json_t *root, const char *path, struct err *err) {
    json_t *version = json_object_get(root, "version");
    if (!json_is_number(version))
        return err_set(err, ERR_MALFORMED, 0, "the profile %s has no \"version\" number; " REMEDY, path);
    if (json_number_value(version) != PROFILE_VERSION)
        return err_set(err, ERR_UNSUPPORTED_VERSION, 0,
                       "the profile %s has version %g, and this bothy reads version %d; upgrade bothy", path,
                       json_number_value(version), PROFILE_VERSION);
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++) {
        json_t *value = json_object_get(root, key->name);
        if (value && !json_is_string(value) && !json_is_null(value))
            return err_set(err, ERR_MALFORMED, 0, "\"%s\" in the profile %s is not a string; " REMEDY, key->name, path);
    }
    const char *url = json_string_value(json_object_get(root, "url"));
    if (!is_set(url)) return err_set(err, ERR_MALFORMED, 0, "the profile %s has no \"url\"; " REMEDY, path);
    return url_parse(url, &(struct url){ 0 }, err) < 0 ? err_wrap(err, "%s", path) : 0;
}

const struct bothy_settings *profile_parse(struct slice text, const char *path, struct err *err) {
    struct slice mark;
    if (text.len) slice_take(&text, text_mark_len(text), &mark);
    json_error_t problem;
    json_auto_t *root = json_loadb(text.len ? (const char *)text.ptr : "", text.len, JSON_REJECT_DUPLICATES, &problem);
    if (!root) {
        /* jansson's own sentence quotes the text, which may be a token. */
        err_set(err, ERR_MALFORMED, 0, "the profile %s %s at line %d, column %d; " REMEDY, path,
                json_error_code(&problem) == json_error_duplicate_key ? "repeats a key" : "is not JSON in UTF-8",
                problem.line, problem.column);
        return NULL;
    }
    if (check(root, path, err) < 0) return NULL;

    struct bothy_settings *settings = result_new(sizeof *settings, NULL);
    struct pool *pool = result_pool(settings);
    settings->size = sizeof *settings;
    settings->tenant = "";
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++)
        *value_of(settings, key) =
            pool_keep(pool, text_to_os(json_string_value(json_object_get(root, key->name)) ?: ""));
    if (is_set(settings->ca_file) && settings->ca_file[0] != '/') {
        scoped(drop_mem) char *copy = mem_strdup(path);
        settings->ca_file = pool_keep(pool, mem_printf("%s/%s", dirname(copy), settings->ca_file));
    }
    return settings;
}

const struct bothy_settings *profile_read(const char *path, struct err *err) {
    scoped(drop_mem) char *chosen = choose_path(path, err);
    scoped(buf_free) struct buf text = { 0 };
    if (!chosen) return NULL;
    if (fs_read(AT_FDCWD, chosen, PROFILE_BYTES_MAX, &text, err) == 0)
        return profile_parse(buf_slice(&text), chosen, err);
    if (err->reason != ERR_FILE_NOT_FOUND)
        err_set(err, err->reason, 0, "%s; mend that profile, or set BOTHY_URL and BOTHY_TOKEN", err->text);
    return NULL;
}

const struct bothy_settings *bothy_profile_load(const char *path, struct bothy_error *error) {
    struct err err;
    const struct bothy_settings *settings = profile_read(path, &err);
    if (!settings) error_publish(&err, error);
    return settings;
}

static char *format(struct bothy_settings *settings) {
    json_auto_t *root = json_pack("{si}", "version", PROFILE_VERSION);
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++) {
        if (!is_set(*value_of(settings, key))) continue;
        scoped(drop_mem) char *text = text_from_os(*value_of(settings, key));
        json_object_set_new(root, key->name, json_string(text));
    }
    scoped(drop_mem) char *text = json_dumps(root, JSON_INDENT(2));
    return mem_printf("%s\n", text);
}

static int save(const char *path, const struct bothy_settings *given, struct err *err) {
    struct bothy_settings settings;
    if (options_read(&settings, given, err) < 0 || url_parse(settings.url ?: "", &(struct url){ 0 }, err) < 0)
        return -1;
    scoped(drop_mem) char *ca_file = NULL;
    if (is_set(settings.ca_file) && settings.ca_file[0] != '/') {
        ca_file = realpath(settings.ca_file, NULL);
        if (!ca_file) return err_set(err, ERR_FILE_NOT_FOUND, errno, "cannot find the CA file %s", settings.ca_file);
        settings.ca_file = ca_file;
    }
    scoped(drop_mem) char *chosen = choose_path(path, err);
    if (!chosen) return -1;
    scoped(drop_mem) char *copy = mem_strdup(chosen);
    scoped(drop_mem) char *text = format(&settings);
    if (fs_make_dirs(AT_FDCWD, dirname(copy), 0700, err) < 0) return -1;
    return fs_replace(AT_FDCWD, chosen, slice_str(text), 0600, err);
}

int bothy_profile_save(const char *path, const struct bothy_settings *settings, struct bothy_error *error) {
    struct err err;
    return save(path, settings, &err) < 0 ? error_publish(&err, error) : 0;
}
