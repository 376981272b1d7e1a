#include "edge/mcp/tool.h"

#include "common/crypto.h"
#include "edge/mcp/clip.h"

#include <ctype.h>
#include <inttypes.h>

#define NUMBER_MAX (INT64_C(1) << 50)

static const struct {
    const char *schema, *words;
} types[] = {
    [TAKES_TEXT] = { "string", "a string" },
    [TAKES_NUMBER] = { "integer", "a whole number, 0 or more" },
    [TAKES_FLAG] = { "boolean", "true or false" },
    [TAKES_TEXTS] = { "array", "an array of strings" },
    [TAKES_TEXT_MAP] = { "object", "an object whose values are strings" },
};

json_t *tool_describe(const struct tool *tool) {
    json_t *properties = json_object(), *required = json_array();
    for (const struct parameter *each = tool->parameters; each->name; each++) {
        json_t *property = json_pack("{ss ss}", "type", types[each->type].schema, "description", each->description);
        if (each->type >= TAKES_TEXTS)
            json_object_set_new(property, each->type == TAKES_TEXTS ? "items" : "additionalProperties",
                                json_pack("{ss}", "type", "string"));
        json_object_set_new(properties, each->name, property);
        if (each->is_required) json_array_append_new(required, json_string(each->name));
    }
    return json_pack("{ss ss s{ss so so sb} s{sb sb}}", "name", tool->name, "description", tool->description,
                     "inputSchema", "type", "object", "properties", properties, "required", required,
                     "additionalProperties", false, "annotations", "readOnlyHint", tool->effect == ONLY_READS,
                     "destructiveHint", tool->effect == MAY_DESTROY);
}

static bool is_text(const json_t *value) {
    return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
}

/* A map's values alone may hold a NUL, since they may be files. */
static bool fits(json_t *value, enum parameter_type type) {
    bool all = true;
    for (size_t i = 0; i < json_array_size(value); i++) all &= is_text(json_array_get(value, i));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        all &= json_is_string(json_object_iter_value(at));
    switch (type) {
    case TAKES_TEXT: return is_text(value);
    case TAKES_NUMBER:
        return json_is_number(value) && json_number_value(value) >= 0 && json_number_value(value) <= NUMBER_MAX &&
               json_number_value(value) == (double)(int64_t)json_number_value(value);
    case TAKES_FLAG: return json_is_boolean(value);
    case TAKES_TEXTS: return json_is_array(value) && all;
    case TAKES_TEXT_MAP: return json_is_object(value) && all;
    }
    return false;
}

/* Models often write null for what they mean to leave out, so that is taken out. */
static int check_arguments(const struct tool *tool, json_t *arguments, struct err *err) {
    scoped(buf_free) struct buf names = { 0 };
    json_auto_t *unknown = json_copy(arguments);
    for (const struct parameter *each = tool->parameters; each->name; each++) {
        buf_printf(&names, "%s%s", names.len ? ", " : "", each->name);
        json_object_del(unknown, each->name);
        if (json_is_null(json_object_get(arguments, each->name))) json_object_del(arguments, each->name);
    }
    if (json_object_size(unknown))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "%s has no `%.60s`; it has: %s", tool->name,
                       json_object_iter_key(json_object_iter(unknown)), buf_cstr(&names));
    for (const struct parameter *each = tool->parameters; each->name; each++) {
        json_t *value = json_object_get(arguments, each->name);
        if (value ? !fits(value, each->type) : each->is_required)
            return err_set(err, ERR_INVALID_ARGUMENT, 0, "give `%s` as %s", each->name, types[each->type].words);
    }
    return 0;
}

json_t *tool_use(const struct tool *tool, struct errand *errand, json_t *arguments) {
    json_auto_t *given = json_is_object(arguments) ? json_incref(arguments) : json_object();
    json_auto_t *pictures = json_array();
    struct use use = { errand, given, .pictures = pictures };
    use.workspace = use_text(&use, "workspace", "");
    scoped(drop_mem) char *name = mem_printf("mcp/%s", tool->name), *identity = json_dumps(given, JSON_SORT_KEYS);
    bool has_failed = errand_begin_tool(errand, tool->method, name, slice_str(identity ?: ""), &use.err) < 0 ||
                      check_arguments(tool, given, &use.err) < 0 || tool->run(&use) < 0;
    errand_end_tool(errand, has_failed ? &use.err : NULL);
    scoped(buf_free) struct buf text = { 0 };
    if (has_failed) buf_printf(&text, "%s: %s\n", err_reason_name(use.err.reason), use.err.text);
    clip_mend(buf_slice(&use.text), &text);
    buf_free(&use.text);
    json_array_insert_new(pictures, 0, json_pack("{ss ss#}", "type", "text", "text", buf_cstr(&text), (int)text.len));
    return json_pack("{sO sb}", "content", pictures, "isError", has_failed);
}

const char *use_text(const struct use *use, const char *name, const char *fallback) {
    return json_string_value(ARGUMENT(use, name)) ?: fallback;
}

uint64_t use_number(const struct use *use, const char *name, uint64_t fallback) {
    return ARGUMENT(use, name) ? (uint64_t)json_number_value(ARGUMENT(use, name)) : fallback;
}

json_t *use_duration(const struct use *use, const char *name, uint64_t unit_s) {
    return ARGUMENT(use, name) ? json_sprintf("%" PRIu64 "s", use_number(use, name, 0) * unit_s) : NULL;
}

bool use_flag(const struct use *use, const char *name) { return json_is_true(ARGUMENT(use, name)); }

void use_add_picture(struct use *use, const char *media_type, struct slice bytes) {
    json_array_append_new(use->pictures,
                          json_pack("{ss ss so}", "type", "image", "mimeType", media_type, "data", base64_json(bytes)));
}

void say_word(struct use *use, const ProtobufCEnumDescriptor *words, int value) {
    const ProtobufCEnumValue *found = protobuf_c_enum_descriptor_get_value(words, value) ?: &words->values[0];
    for (const char *at = found->name + strlen(words->values[0].name) - strlen("UNSPECIFIED"); *at; at++)
        SAY(use, "%c", tolower(*at));
}
