#include "tools/sdk/c/calls/request.h"

#include "common/base/map.h"
#include "common/base/text.h"
#include "tools/sdk/c/calls/egress.h"
#include "tools/sdk/c/calls/mount.h"
#include "tools/sdk/c/calls/scheduling.h"
#include "tools/sdk/c/core/member.h"

#include <assert.h>

char *request_text(struct pool *pool, const char *bytes) { return bytes ? pool_keep(pool, text_from_os(bytes)) : ""; }

void *request_message(struct pool *pool, const ProtobufCMessageDescriptor *descriptor) {
    void *message = pool_alloc(pool, 1, descriptor->sizeof_message);
    protobuf_c_message_init(descriptor, message);
    return message;
}

void *request_of_texts(struct pool *pool, enum method_id method, const char *const *texts, size_t count) {
    const ProtobufCMessageDescriptor *descriptor = method_request(method_get(method));
    void *request = request_message(pool, descriptor);
    for (size_t i = 0; i < count; i++) {
        assert(descriptor->fields[i].type == PROTOBUF_C_TYPE_STRING);
        *(char **)field_at(request, descriptor->fields[i].offset) = request_text(pool, texts[i]);
    }
    return request;
}

Google__Protobuf__Duration *request_duration(struct pool *pool, uint64_t ms) {
    Google__Protobuf__Duration duration = duration_from_ms(ms);
    return ms ? pool_keep(pool, mem_copy(&duration, sizeof duration)) : NULL;
}

Google__Protobuf__Timestamp *request_time(struct pool *pool, int64_t wall_us) {
    Google__Protobuf__Timestamp time = timestamp_from_us(wall_us);
    return wall_us ? pool_keep(pool, mem_copy(&time, sizeof time)) : NULL;
}

int request_set_word(void *request, const char *field, const char *word, struct err *err) {
    if (!is_set(word)) return 0;
    const ProtobufCEnumDescriptor *words = member_field(request, field)->descriptor;
    scoped(pool_free) struct pool pool = { 0 };
    scoped(buf_free) struct buf choices = { 0 };
    for (unsigned i = 1; i < words->n_values; i++) {
        const char *choice = result_word(&pool, words, words->values[i].value);
        if (text_equal(word, choice)) {
            MEMBER(request, field, int) = words->values[i].value;
            return 0;
        }
        buf_printf(&choices, "%s%s", i == 1 ? "" : i + 1 == words->n_values ? " or " : ", ", choice);
    }
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "\"%.60s\" is not a %s; use %s", word, field, buf_cstr(&choices));
}

void request_set_strings(struct pool *pool, void *request, const char *field, const char *const *list) {
    size_t count = 0;
    while (list && list[count]) count++;
    char **strings = pool_alloc(pool, count + 1, sizeof *strings);
    for (size_t i = 0; i < count; i++) strings[i] = request_text(pool, list[i]);
    member_set_list(request, field, strings, count);
}

static int gather_pairs(struct pool *pool, const char *field, const char *const *list, struct map *values,
                        struct err *err) {
    for (; list && *list; list++) {
        char *key = request_text(pool, *list), *equals = strchr(key, '=');
        if (!equals || equals == key)
            return err_set(err, ERR_INVALID_ARGUMENT, 0, "\"%.100s\" in %s has no %s; write it as KEY=VALUE", key,
                           field, equals ? "key" : "value");
        *equals = '\0';
        map_put(values, key, key);
    }
    return 0;
}

int request_set_pairs(struct pool *pool, void *request, const char *field, const char *const *first,
                      const char *const *second, struct err *err) {
    struct map values = { 0 }; /* Each is "KEY\0VALUE". */
    int rc = gather_pairs(pool, field, first, &values, err) < 0 ? -1 : gather_pairs(pool, field, second, &values, err);
    struct message_pair **pairs = pool_alloc(pool, values.count + 1, sizeof *pairs);
    size_t count = 0;
    MAP_FOREACH(entry, &values) {
        struct message_pair *pair = pairs[count++] = request_message(pool, member_field(request, field)->descriptor);
        pair->key = entry->value;
        pair->value = pair->key + strlen(pair->key) + 1;
    }
    member_set_list(request, field, pairs, count);
    map_clear(&values, NULL);
    return rc;
}

Bothy__V1__Resources *request_resources(struct pool *pool, const struct bothy_container *container) {
    Bothy__V1__Resources *resources = request_message(pool, &bothy__v1__resources__descriptor);
    resources->cpu_millicores = container->cpu_millicores;
    resources->memory_bytes = container->memory_bytes;
    resources->disk_bytes = container->disk_bytes;
    resources->processes = container->processes;
    resources->shm_bytes = container->shm_bytes;
    resources->output_bytes = container->output_bytes;
    return resources;
}

int request_set_container(struct pool *pool, void *request, const struct bothy_container *container, struct err *err) {
    MEMBER(request, "resources", void *) = request_resources(pool, container);
    MEMBER(request, "image", char *) = request_text(pool, container->image);
    MEMBER(request, "project", char *) = request_text(pool, container->project);
    if (mounts_set(pool, request, container->mounts, err) < 0 ||
        scheduling_set(pool, request, container->scheduling, err) < 0 ||
        egress_set(pool, request, "egress", container->egress, err) < 0)
        return -1;
    return request_set_pairs(pool, request, "labels", container->labels, NULL, err);
}

int request_set_program(struct pool *pool, void *request, const struct bothy_command *command,
                        const char *const *base_env, struct err *err) {
    bool has_argv = command->argv && command->argv[0];
    if (!has_argv && !is_set(command->shell))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "the command has no argv; name a program to run");
    if (has_argv && is_set(command->shell))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "the command has both argv and a shell line; give one of them");
    request_set_strings(pool, request, "argv", command->argv);
    MEMBER(request, "shell", char *) = request_text(pool, command->shell);
    MEMBER(request, "cwd", char *) = request_text(pool, command->cwd);
    MEMBER(request, "user", char *) = request_text(pool, command->user);
    MEMBER(request, "grace_period", void *) = request_duration(pool, command->grace_period_ms);
    return request_set_pairs(pool, request, "env", base_env, command->env, err);
}

int request_set_command(struct pool *pool, void *request, const struct bothy_command *command,
                        const char *const *base_env, struct err *err) {
    struct bothy_terminal terminal;
    if (options_read(&terminal, command->terminal, err) < 0) return -1;
    if (command->terminal)
        MEMBER(request, "terminal", void *) = request_terminal(pool, terminal.columns, terminal.rows);
    MEMBER(request, "timeout", void *) = request_duration(pool, command->timeout_ms);
    MEMBER(request, "cpu_time_limit", void *) = request_duration(pool, command->cpu_time_limit_ms);
    return request_set_program(pool, request, command, base_env, err);
}

Bothy__V1__Terminal *request_terminal(struct pool *pool, uint32_t columns, uint32_t rows) {
    Bothy__V1__Terminal *terminal = request_message(pool, &bothy__v1__terminal__descriptor);
    terminal->columns = columns;
    terminal->rows = rows;
    return terminal;
}
