#include "common/yaml.h"

#include "common/base/mem.h"

static int load_document(const char *path, yaml_parser_t *parser, yaml_document_t *ret_document, struct err *err) {
    if (yaml_parser_load(parser, ret_document)) return 0;
    return err_set(err, ERR_MALFORMED, 0,
                   "%s:%zu: this is not YAML: %s; write `key: value` lines, and indent with spaces", path,
                   parser->problem_mark.line + 1, parser->problem ? parser->problem : "out of memory");
}

/* Settings after a second `---` would otherwise be passed over without a word. */
static int require_end(const char *path, yaml_parser_t *parser, struct err *err) {
    scoped(yaml_document_delete) yaml_document_t more = { 0 };
    if (load_document(path, parser, &more, err) < 0) return -1;
    const yaml_node_t *root = yaml_document_get_root_node(&more);
    if (!root || (yaml_scalar(root) && !yaml_scalar(root)[0])) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "%s:%zu: a second document starts here; remove the `---`", path,
                   more.start_mark.line + 1);
}

int yaml_read(const char *name, struct slice text, yaml_document_t *ret_document, struct err *err) {
    scoped(yaml_parser_delete) yaml_parser_t parser = { 0 };
    if (!yaml_parser_initialize(&parser)) return err_set(err, ERR_INTERNAL, 0, "cannot start the YAML parser");
    yaml_parser_set_input_string(&parser, text.ptr ?: (const uint8_t *)"", text.len);
    return load_document(name, &parser, ret_document, err) < 0 ? -1 : require_end(name, &parser, err);
}
