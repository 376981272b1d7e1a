/* What every reader of a YAML file that people write needs. libyaml deals with line ends and byte-order marks. */
#pragma once

#include "common/base/buf.h"
#include "common/base/err.h"

#include <yaml.h>

/* The text's only document, for yaml_document_delete even after a failure. An error starts with "NAME:LINE: ". */
int yaml_read(const char *name, struct slice text, yaml_document_t *ret_document, struct err *err);

/* NULL unless it is a single value. */
static inline const char *yaml_scalar(const yaml_node_t *node) {
    return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : NULL;
}
