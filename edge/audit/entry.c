#include "edge/audit/entry.h"

#include "common/base/text.h"
#include "proto/wire/caller.h"
#include "proto/wire/field.h"

#include <stdio.h>
#include <sys/param.h>

#define TOKEN_START "bothy_"
#define TOKEN_ALPHABET "abcdefghijklmnopqrstuvwxyz0123456789"

static const char *const target_keys[ENTRY_TEXT_COUNT] = {
#define X(key) [TARGET_##key] = #key,
    ENTRY_TARGETS(X)
#undef X
};

static bool starts_with_token_id(const char *text) { return strspn(text, TOKEN_ALPHABET) == TOKEN_ID_CHARS; }

void entry_cut_secret(char *text) {
    for (char *at = text; (at = strstr(at, TOKEN_START));) {
        at += strlen(TOKEN_START);
        if (starts_with_token_id(at) && at[TOKEN_ID_CHARS] == '_') at[TOKEN_ID_CHARS] = '\0';
    }
}

/* Empty text changes nothing. */
static void set_part(struct entry *entry, enum entry_text which, const char *text, size_t len) {
    if (!len) return;
    text_copy_into(entry->texts[which], MIN(len, ENTRY_TEXT_BYTES_MAX) + 1, text);
    entry_cut_secret(entry->texts[which]);
    text_make_printable(entry->texts[which]);
}

static void set(struct entry *entry, enum entry_text which, const char *text) {
    if (text) set_part(entry, which, text, strlen(text));
}

/* A whole command line, or an assignment, is often passed as the program by mistake. */
static void set_program(struct entry *entry, const char *word) {
    const char *end = word + strcspn(word, " \t\r\n="), *slash = memrchr(word, '/', (size_t)(end - word));
    const char *name = slash ? slash + 1 : word;
    set_part(entry, TARGET_program, name, (size_t)(end - name));
}

/* From an id, a prefix or a whole token. Anything else may be some other secret. */
static void set_token_id(struct entry *entry, enum entry_text which, const char *token) {
    const char *id = text_after(token, TOKEN_START);
    if (id ? starts_with_token_id(id) : starts_with_token_id(token) && !token[TOKEN_ID_CHARS])
        set_part(entry, which, id ?: token, TOKEN_ID_CHARS);
}

static struct short_text lower_case(const char *text, size_t len) {
    struct short_text word;
    text_copy_into(word.text, MIN(len + 1, sizeof word.text), text);
    text_lower(word.text);
    return word;
}

static void set_number(struct entry *entry, enum entry_text which, uint32_t number) {
    if (number) (void)snprintf(entry->texts[which], sizeof entry->texts[which], "%u", number);
}

static void set_value(struct entry *entry, enum entry_text which, const ProtobufCFieldDescriptor *field,
                      const void *value) {
    if (field->type == PROTOBUF_C_TYPE_STRING) set(entry, which, *(char *const *)value);
    if (field->type == PROTOBUF_C_TYPE_UINT32) set_number(entry, which, *(const uint32_t *)value);
    if (field->type == PROTOBUF_C_TYPE_BOOL && *(const protobuf_c_boolean *)value) set(entry, which, "true");
    if (field->type != PROTOBUF_C_TYPE_ENUM || !*(const int *)value) return;
    const ProtobufCEnumValue *named = protobuf_c_enum_descriptor_get_value(field->descriptor, *(const int *)value);
    const char *word = named ? strrchr(named->name, '_') + 1 : ""; /* Of ROLE_ADMIN. */
    set(entry, which, lower_case(word, strlen(word)).text);
}

/* In a message about a workspace, `name` has the key "workspace" and `id` the key "workspace_id". */
static bool has_key(const ProtobufCFieldDescriptor *field, const char *noun, const char *key) {
    if (text_equal(field->name, "name")) return text_equal(key, noun);
    if (text_equal(field->name, "id")) return text_equal(text_after(key, noun) ?: "", "_id");
    /* The key "secret" is for a secret's name. A field that is called so holds a token. */
    return text_equal(field->name, key) && !text_equal(key, "secret");
}

static void take_fields(struct entry *entry, const ProtobufCMessage *message, const char *noun) {
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        struct field_values values = field_values(message, field);
        if (!values.count) continue;
        bool is_text = field->type == PROTOBUF_C_TYPE_STRING;
        if (text_equal(field->name, "mount")) take_fields(entry, *(ProtobufCMessage **)values.first, "");
        if (is_text && (text_equal(field->name, "argv") || text_equal(field->name, "shell")))
            set_program(entry, *(char **)values.first);
        if (is_text && text_equal(field->name, "token")) set_token_id(entry, TARGET_token_id, *(char **)values.first);
        if (is_text && text_equal(field->name, "share"))
            set_token_id(entry, TARGET_share_id, share_secret_in(*(char **)values.first));
        if (is_text && text_equal(field->name, "review"))
            set_token_id(entry, TARGET_review_id,
                         text_after(strstr(*(char **)values.first, REVIEW_PATH) ?: "", REVIEW_PATH)
                             ?: *(char **)values.first);
        if (is_text && text_equal(noun, "task") && text_equal(field->name, "id"))
            set(entry, TARGET_task, *(char **)values.first);
        /* That of the entry itself says nothing new. */
        if (is_text && text_equal(field->name, "tenant") &&
            text_equal(*(char **)values.first, entry->texts[ENTRY_TENANT]))
            continue;
        for (enum entry_text which = 0; which < ENTRY_TEXT_COUNT; which++)
            if (target_keys[which] && has_key(field, noun, target_keys[which]))
                set_value(entry, which, field, values.first);
    }
}

struct entry entry_begin(const struct audit_call *call, int64_t now_us) {
    const struct method *method = call->method;
    bool is_work =
        method && (method->scope == SCOPE_EXEC || method->scope == SCOPE_FILES || method->id == METHOD_TOKEN_MINT ||
                   method->id == METHOD_SHARE_CREATE || (method_is_of_tasks(method) && method->scope == SCOPE_PREVIEW));
    struct entry entry = { .audit_class = is_work ? AUDIT_CLASS(WORK) : AUDIT_CLASS(CHANGE),
                           .time_us = now_us,
                           .count = 1 };
    set(&entry, ENTRY_RESULT, "STARTED");
    set(&entry, ENTRY_METHOD, method ? method_name(method).text : METHOD_NAME_PREVIEW);
    set(&entry, ENTRY_ADDRESS, call->address);
    set(&entry, ENTRY_TENANT, call->token && call->token->tenant[0] ? call->token->tenant : call->tenant);
    if (call->token) {
        set(&entry, ENTRY_PRINCIPAL, call->token->principal);
        set(&entry, ENTRY_TOKEN_ID, call->token->id);
        set(&entry, TARGET_task, call->token->task);
        entry.by_operator = call->token->by_operator;
    }
    if (method && call->request) {
        const char *service = method->service->short_name;
        take_fields(&entry, call->request, lower_case(service, strlen(service) - strlen("Service")).text);
    }
    /* A token that is refused at another tenant's route must not learn that workspace's name from its own log. */
    if (call->workspace && text_equal(call->workspace->tenant, entry.texts[ENTRY_TENANT])) {
        set(&entry, TARGET_workspace, call->workspace->name);
        set(&entry, TARGET_workspace_id, call->workspace->id);
    }
    set_number(&entry, TARGET_port, call->port);
    set(&entry, TARGET_route, call->route);
    return entry;
}

void entry_take_response(struct entry *entry, const void *response) {
    const ProtobufCMessage *message = response, *tenant = message_get_message(response, "tenant");
    /* An operator can make a tenant, or revoke its token, without naming it. */
    if (tenant) set(entry, ENTRY_TENANT, message_get_string(tenant, "name"));
    if (!entry->texts[ENTRY_TENANT][0]) set(entry, ENTRY_TENANT, message_get_string(response, "tenant"));
    take_fields(entry, message, "");
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        struct field_values values = field_values(message, field);
        if (field->type == PROTOBUF_C_TYPE_MESSAGE && values.count)
            take_fields(entry, *(ProtobufCMessage **)values.first, field->name);
    }
}

void entry_end(struct entry *entry, const char *result, int64_t now_us) {
    set(entry, ENTRY_RESULT, result);
    entry->end_time_us = MAX(now_us, entry->time_us);
}

void entry_merge(struct entry *entry, const struct entry *later) {
    for (size_t i = 0; i < ENTRY_TEXT_COUNT; i++)
        if (!text_equal(entry->texts[i], later->texts[i])) entry->texts[i][0] = '\0';
    entry->by_operator &= later->by_operator;
    entry->end_time_us = MAX(entry->end_time_us, later->end_time_us);
    entry->count += MIN(later->count, UINT32_MAX - entry->count);
}

void entry_pack(const struct entry *entry, struct buf *out) {
    Bothy__V1__AuditItem__TargetEntry pairs[ENTRY_TEXT_COUNT], *target[ENTRY_TEXT_COUNT];
    Google__Protobuf__Timestamp time = timestamp_from_us(entry->time_us), end = timestamp_from_us(entry->end_time_us);
    Bothy__V1__AuditItem item = BOTHY__V1__AUDIT_ITEM__INIT;
    item.id = (char *)entry->id;
    item.time = &time;
    item.end_time = entry->end_time_us ? &end : NULL;
    item.tenant = (char *)entry->texts[ENTRY_TENANT];
    item.principal = (char *)entry->texts[ENTRY_PRINCIPAL];
    item.token_id = (char *)entry->texts[ENTRY_TOKEN_ID];
    item.by_operator = entry->by_operator;
    item.method = (char *)entry->texts[ENTRY_METHOD];
    item.result = (char *)entry->texts[ENTRY_RESULT];
    item.address = (char *)entry->texts[ENTRY_ADDRESS];
    item.count = entry->count;
    item.target = target;
    for (size_t i = 0; i < ENTRY_TEXT_COUNT; i++) {
        if (!target_keys[i] || !entry->texts[i][0]) continue;
        bothy__v1__audit_item__target_entry__init(&pairs[i]);
        pairs[i].key = (char *)target_keys[i];
        pairs[i].value = (char *)entry->texts[i];
        target[item.n_target++] = &pairs[i];
    }
    Bothy__Internal__V1__Audit audit = BOTHY__INTERNAL__V1__AUDIT__INIT;
    audit.item = &item;
    audit.audit_class = entry->audit_class;
    Bothy__Internal__V1__Record record = BOTHY__INTERNAL__V1__RECORD__INIT;
    record.time_us = entry->end_time_us ?: entry->time_us;
    record.kind_case = BOTHY__INTERNAL__V1__RECORD__KIND_AUDIT;
    record.audit = &audit;
    message_pack(&record, out);
}
