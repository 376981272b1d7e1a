/* FileService's methods on one path. */
#include "common/base/text.h"
#include "tools/sdk/c/calls/content.h"
#include "tools/sdk/c/calls/request.h"
#include "tools/sdk/c/core/member.h"

#define READ_INTO_RESULT_BYTES_MAX (8 * MIB)

static void describe(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__FileInfo *from = message;
    *(struct bothy_file_info *)item = (struct bothy_file_info){
        .path = result_os_text(pool, from->path),
        .name = result_os_text(pool, from->name),
        .type = result_word(pool, &bothy__v1__file_type__descriptor, (int)from->type),
        .link_target = result_os_text(pool, from->link_target),
        .owner = result_os_text(pool, from->owner),
        .group = result_os_text(pool, from->group),
        .uid = from->uid,
        .gid = from->gid,
        .mode = from->mode,
        .size_bytes = from->size_bytes,
        .modify_time_us = result_time_us(from->modify_time),
        .created = member_flag(response, "created"),
    };
}

static const struct result_type info_type = { sizeof(struct bothy_file_info), describe };

/* Each option has the name of its field, which only the requests that it is for have. */
static int set_options(void *request, enum method_id method, const struct bothy_file_options *options,
                       struct err *err) {
    const struct {
        const char *name;
        uint64_t value;
    } values[] = {
        { "offset_bytes", options->offset_bytes },
        { "length_bytes", options->length_bytes },
        { "mode", options->mode },
        { "append", options->append },
        { "exclusive", options->exclusive },
        { "follow_link", options->follow_link },
        { "recursive", options->recursive },
        { "missing_ok", options->missing_ok },
        { "gzip", options->gzip },
    };
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        if (!values[i].value) continue;
        const ProtobufCFieldDescriptor *field = member_field(request, values[i].name);
        if (!field)
            return err_set(err, ERR_INVALID_ARGUMENT, 0, "%s does not take the option `%s`; leave it out",
                           method_name(method_get(method)).text, values[i].name);
        if (field->type == PROTOBUF_C_TYPE_UINT64)
            MEMBER(request, field->name, uint64_t) = values[i].value;
        else
            MEMBER(request, field->name, uint32_t) = (uint32_t)values[i].value;
    }
    return 0;
}

/* A request in the pool; or NULL, and the public function has ended. */
static void *prepare(struct bothy *client, struct pool *pool, enum method_id method, const char *workspace,
                     const char *path, const struct bothy_file_options *given, struct bothy_error *error) {
    void *request = request_message(pool, method_request(method_get(method)));
    struct bothy_file_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0 || set_options(request, method, &options, &err) < 0)
        return client_refuse(client, &err, error);
    MEMBER(request, "workspace", const char *) = workspace;
    MEMBER(request, "path", char *) = request_text(pool, path);
    MEMBER(request, "user", char *) = request_text(pool, options.user);
    return request;
}

struct gathered {
    struct buf bytes;
    bool too_big;
};

static int gather(void *context, const void *data, size_t size) {
    struct gathered *gathered = context;
    gathered->too_big = size > READ_INTO_RESULT_BYTES_MAX - gathered->bytes.len;
    if (!gathered->too_big) buf_append(&gathered->bytes, slice_of(data, size));
    return gathered->too_big;
}

static const struct bothy_file_content *content_of(const struct received *received, struct slice bytes,
                                                   struct pool *scratch) {
    Bothy__V1__FileServiceReadResponse whole = BOTHY__V1__FILE_SERVICE_READ_RESPONSE__INIT;
    whole.info = received->info ?: request_message(scratch, &bothy__v1__file_info__descriptor);
    whole.content = bytes_of_slice(bytes);
    Bothy__V1__FileServiceReadResponse *response = message_clone(&whole);
    struct bothy_file_content *content = result_new(sizeof *content, response);
    struct pool *pool = result_pool(content);
    *content = (struct bothy_file_content){ result_member(pool, response->info, &info_type), received->content_bytes,
                                            result_bytes(pool, response->content) };
    return content;
}

const struct bothy_file_content *bothy_file_read(struct bothy *client, const char *workspace, const char *path,
                                                 const struct bothy_file_options *options,
                                                 const struct bothy_sink *sink, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    const void *request = prepare(client, &pool, METHOD_FILE_READ, workspace, path, options, error);
    if (!request) return NULL;
    scoped(received_free) struct received received = { 0 };
    struct gathered gathered = { 0 };
    struct bothy_sink memory = { sizeof memory, .write = gather, .context = &gathered };
    int rc = content_receive(client, METHOD_FILE_READ, request, sink ?: &memory, &received, error);
    pool_keep(&pool, gathered.bytes.base);
    if (!gathered.too_big) return rc < 0 ? NULL : content_of(&received, buf_slice(&gathered.bytes), &pool);
    struct err err;
    err_set(&err, ERR_TOO_BIG, 0, "%.200s has over %s, which is too much for one result; read a range, or into a file",
            path, text_size(READ_INTO_RESULT_BYTES_MAX).text);
    return client_refuse(client, &err, error);
}

const struct bothy_file_info *bothy_file_write(struct bothy *client, const char *workspace, const char *path,
                                               const struct bothy_file_options *options,
                                               const struct bothy_source *source, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    const void *request = prepare(client, &pool, METHOD_FILE_WRITE, workspace, path, options, error);
    return request ? result_item(content_send(client, METHOD_FILE_WRITE, request, source, error), &info_type) : NULL;
}

const struct bothy_file_info *bothy_file_stat(struct bothy *client, const char *workspace, const char *path,
                                              const struct bothy_file_options *options, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    const void *request = prepare(client, &pool, METHOD_FILE_STAT, workspace, path, options, error);
    return request ? client_get(client, METHOD_FILE_STAT, request, &info_type, error) : NULL;
}

const struct bothy_file_list *bothy_file_list(struct bothy *client, const char *workspace, const char *path,
                                              const struct bothy_file_options *options, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    void *request = prepare(client, &pool, METHOD_FILE_LIST, workspace, path, options, error);
    return request ? client_list(client, METHOD_FILE_LIST, request, &info_type, error) : NULL;
}

const struct bothy_file_info *bothy_file_make_directory(struct bothy *client, const char *workspace, const char *path,
                                                        const struct bothy_file_options *options,
                                                        struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    const void *request = prepare(client, &pool, METHOD_FILE_MAKE_DIRECTORY, workspace, path, options, error);
    return request ? client_get(client, METHOD_FILE_MAKE_DIRECTORY, request, &info_type, error) : NULL;
}

const struct bothy_file_info *bothy_file_move(struct bothy *client, const char *workspace, const char *path,
                                              const char *destination, const struct bothy_file_options *options,
                                              struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__FileServiceMoveRequest *request =
        prepare(client, &pool, METHOD_FILE_MOVE, workspace, path, options, error);
    if (!request) return NULL;
    request->destination = request_text(&pool, destination);
    return client_get(client, METHOD_FILE_MOVE, request, &info_type, error);
}

int bothy_file_remove(struct bothy *client, const char *workspace, const char *path,
                      const struct bothy_file_options *options, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    const void *request = prepare(client, &pool, METHOD_FILE_REMOVE, workspace, path, options, error);
    return request ? client_tell(client, METHOD_FILE_REMOVE, request, error) : -1;
}

const struct bothy_copied *bothy_file_upload_tar(struct bothy *client, const char *workspace, const char *path,
                                                 const struct bothy_file_options *options,
                                                 const struct bothy_source *source, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    const void *request = prepare(client, &pool, METHOD_FILE_UPLOAD_TAR, workspace, path, options, error);
    return request ? result_item(content_send(client, METHOD_FILE_UPLOAD_TAR, request, source, error), &copied_type)
                   : NULL;
}

const struct bothy_copied *bothy_file_download_tar(struct bothy *client, const char *workspace, const char *path,
                                                   const struct bothy_file_options *options,
                                                   const struct bothy_sink *sink, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    const void *request = prepare(client, &pool, METHOD_FILE_DOWNLOAD_TAR, workspace, path, options, error);
    return request ? content_download(client, METHOD_FILE_DOWNLOAD_TAR, request, sink, error) : NULL;
}
