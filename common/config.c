#include "common/config.h"

#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/yaml.h"

#define CONFIG_BYTES_MAX MIB

static void *member(void *settings, const struct config_key *key) { return (char *)settings + key->offset; }

static bool is_collection(const struct config_key *key) { return key->type == CONFIG_MAP || key->type == CONFIG_SET; }

static int set_scalar(const struct config_key *key, const char *text, void *settings, struct err *err) {
    void *value = member(settings, key);
    switch (key->type) {
    case CONFIG_STRING: *(char **)value = mem_strdup(text); return 0;
    case CONFIG_LIST: {
        scoped(drop_mem) char *earlier = *(char **)value;
        *(char **)value = earlier ? mem_printf("%s,%s", earlier, text) : mem_strdup(text);
        return 0;
    }
    case CONFIG_SIZE: return text_parse_size(text, value, err);
    case CONFIG_DURATION: return text_parse_duration(text, value, err);
    case CONFIG_NUMBER:
        if (text_parse_u64(text, value)) return 0;
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "\"%s\" is not a whole number", text);
    case CONFIG_RATIO:
        if (text_parse_permille(text, value)) return 0;
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "\"%s\" is not a number; write it like 4 or 1.5", text);
    case CONFIG_SET:
        if (text[0]) free(map_put(value, text, mem_strdup(text)));
        return 0;
    case CONFIG_MAP: break;
    }
    return text[0] ? err_set(err, ERR_INVALID_ARGUMENT, 0, "write `name: value` lines beneath it") : 0;
}

static int set_items(const struct config_key *key, yaml_document_t *document, const yaml_node_t *node, void *settings,
                     struct err *err) {
    if (node->type != YAML_SEQUENCE_NODE) return err_set(err, ERR_INVALID_ARGUMENT, 0, "write a list, like [a, b]");
    for (yaml_node_item_t *item = node->data.sequence.items.start; item < node->data.sequence.items.top; item++) {
        const char *text = yaml_scalar(yaml_document_get_node(document, *item));
        if (!text) return err_set(err, ERR_INVALID_ARGUMENT, 0, "each item of the list is a single value");
        if (set_scalar(key, text, settings, err) < 0) return -1;
    }
    bool is_missing = key->type == CONFIG_LIST && !*(char **)member(settings, key);
    return is_missing ? err_set(err, ERR_INVALID_ARGUMENT, 0, "the list is empty; give a value") : 0;
}

static int set_node(const struct config_key *key, yaml_document_t *document, const yaml_node_t *node, void *settings,
                    struct err *err) {
    if (yaml_scalar(node) && !yaml_scalar(node)[0] && !is_collection(key))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "it is empty; give a value%s",
                       key->fallback ? ", or remove the line" : "");
    if (yaml_scalar(node)) return set_scalar(key, yaml_scalar(node), settings, err);
    if (key->type == CONFIG_SET || key->type == CONFIG_LIST) return set_items(key, document, node, settings, err);
    if (key->type != CONFIG_MAP) return err_set(err, ERR_INVALID_ARGUMENT, 0, "it takes a single value");
    if (node->type != YAML_MAPPING_NODE) return set_scalar(key, "a list", settings, err);
    for (yaml_node_pair_t *pair = node->data.mapping.pairs.start; pair < node->data.mapping.pairs.top; pair++) {
        const char *name = yaml_scalar(yaml_document_get_node(document, pair->key));
        const char *value = yaml_scalar(yaml_document_get_node(document, pair->value));
        if (!name || !value) return err_set(err, ERR_INVALID_ARGUMENT, 0, "each name takes a single value");
        scoped(drop_mem) char *earlier = map_put(member(settings, key), name, mem_strdup(value));
        if (earlier) return err_set(err, ERR_INVALID_ARGUMENT, 0, "`%s` is there twice", name);
    }
    return 0;
}

static int set_all(const char *path, yaml_document_t *document, const struct config_key *keys, void *settings,
                   size_t *lines, struct err *err) {
    yaml_node_t empty = { .type = YAML_MAPPING_NODE }, *root = yaml_document_get_root_node(document);
    if (!root) root = &empty;
    if (root->type != YAML_MAPPING_NODE)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "%s:%zu: write `key: value` lines", path,
                       root->start_mark.line + 1);
    uint64_t seen = 0;
    for (yaml_node_pair_t *pair = root->data.mapping.pairs.start; pair != root->data.mapping.pairs.top; pair++) {
        const yaml_node_t *name_node = yaml_document_get_node(document, pair->key);
        const char *name = yaml_scalar(name_node) ? yaml_scalar(name_node) : "";
        size_t line = name_node->start_mark.line + 1, i = 0;
        while (keys[i].name && !text_equal(keys[i].name, name)) i++;
        if (!keys[i].name)
            return err_set(err, ERR_INVALID_ARGUMENT, 0, "%s:%zu: there is no key `%s`; see docs/configuration.md",
                           path, line, name);
        if (seen >> i & 1)
            return err_set(err, ERR_INVALID_ARGUMENT, 0, "%s:%zu: `%s` is there twice", path, line, name);
        seen |= (uint64_t)1 << i;
        if (lines) lines[i] = line;
        if (set_node(&keys[i], document, yaml_document_get_node(document, pair->value), settings, err) < 0)
            return err_wrap(err, "%s:%zu: `%s`", path, line, name);
    }
    for (size_t i = 0; keys[i].name; i++) {
        if (seen >> i & 1 || is_collection(&keys[i])) continue;
        if (!keys[i].fallback) return err_set(err, ERR_INVALID_ARGUMENT, 0, "%s: add the key `%s`", path, keys[i].name);
        if (set_scalar(&keys[i], keys[i].fallback, settings, err) < 0) return -1;
    }
    return 0;
}

int config_load(const char *path, const struct config_key *keys, void *settings, struct err *err) {
    return config_load_lines(path, keys, settings, NULL, err);
}

int config_load_lines(const char *path, const struct config_key *keys, void *settings, size_t *lines, struct err *err) {
    scoped(buf_free) struct buf text = { 0 };
    if (fs_read(AT_FDCWD, path, CONFIG_BYTES_MAX, &text, err) < 0) return -1;
    scoped(yaml_document_delete) yaml_document_t document = { 0 };
    if (yaml_read(path, buf_slice(&text), &document, err) < 0) return -1;
    return set_all(path, &document, keys, settings, lines, err);
}

void config_free(const struct config_key *keys, void *settings) {
    for (const struct config_key *key = keys; key->name; key++) {
        if (key->type == CONFIG_STRING || key->type == CONFIG_LIST) free(take_ptr((char **)member(settings, key)));
        if (is_collection(key)) map_clear(member(settings, key), free);
    }
}
