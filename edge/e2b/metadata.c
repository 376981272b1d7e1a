#include "edge/e2b/metadata.h"

#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/crypto.h"
#include "proto/json.h"
#include "proto/wire/name.h"

#include <sys/param.h>

#define PART_LABEL SANDBOX_LABEL ".metadata."
#define OWN_LABELS_MAX 12

static bool is_ours(const char *key) { return text_equal(key, SANDBOX_LABEL) || text_after(key, SANDBOX_LABEL "."); }

json_t *metadata_to_labels(json_t *metadata, struct err *err) {
    json_auto_t *labels = json_object(), *rest = json_object();
    const char *key;
    json_t *value;
    json_object_foreach(metadata, key, value) {
        const char *text = json_string_value(value);
        if (!text) return err_set(err, ERR_INVALID_ARGUMENT, 0, "the metadata \"%.80s\" must be a string", key), NULL;
        bool fits = json_object_size(labels) < OWN_LABELS_MAX && !is_ours(key) &&
                    strlen(text) == json_string_length(value) && name_check("", key, err) == 0 &&
                    name_check_text("", text, err) == 0;
        json_object_set(fits ? labels : rest, key, value);
    }
    scoped(buf_free) struct buf text = { 0 }, encoded = { 0 };
    if (json_object_size(rest)) json_append(&text, json_incref(rest));
    if (text.len) base64_encode(buf_slice(&text), &encoded);
    for (size_t at = 0; at < encoded.len; at += TEXT_BYTES_MAX) {
        if (json_object_size(labels) == LABELS_MAX - 1)
            return err_set(err, ERR_INVALID_ARGUMENT, 0, "the metadata is too large; keep it under 3 KiB"), NULL;
        scoped(drop_mem) char *name = mem_printf(PART_LABEL "%zu", at / TEXT_BYTES_MAX);
        json_object_set_new(labels, name,
                            json_stringn((const char *)encoded.ptr + at, MIN(TEXT_BYTES_MAX, encoded.len - at)));
    }
    return json_incref(labels);
}

json_t *metadata_of_labels(struct message_pair *const *labels, size_t count) {
    json_t *metadata = json_object();
    scoped(buf_free) struct buf encoded = { 0 }, text = { 0 };
    for (size_t i = 0; i < count; i++) {
        if (!is_ours(labels[i]->key)) json_object_set_new(metadata, labels[i]->key, json_string(labels[i]->value));
        scoped(drop_mem) char *name = mem_printf(PART_LABEL "%zu", i);
        buf_append(&encoded, slice_str(message_pairs_get(labels, count, name) ?: ""));
    }
    if (encoded.len && base64_decode(buf_slice(&encoded), &text))
        json_object_update_new(metadata, json_parse_bounded(buf_slice(&text), &(struct err){ 0 }));
    return metadata;
}
