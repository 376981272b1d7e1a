/* Building a template takes E2B's SDK several requests. What they have said so far lies in a workspace of the
 * template's own, which is also the build's context: uploads in files/, and in builds/ each build's order and its
 * Dockerfile. */
#include "common/crypto.h"
#include "edge/e2b/ask.h"
#include "edge/e2b/dockerfile.h"
#include "proto/wire/reference.h"

#include <inttypes.h>
#include <sys/param.h>

#define DESK_DIGITS 24
#define ORDER_BYTES_MAX (64 * KIB)
#define DISK_MIB_DEFAULT 4096
#define LOG_BYTES_MAX (4 * MIB)
#define ENTRIES_MAX 100

#define BUILD_STATE(name) BOTHY__V1__BUILD_STATE__BUILD_STATE_##name

/* ---- The workspace ---- */

static struct short_text desk_of(const struct ask *ask, const char *template) {
    scoped(drop_mem) char *whole = mem_printf("%s/%s", ask_project(ask), template);
    struct short_text name = { "e2b-build-" };
    memcpy(name.text + strlen(name.text), crypto_sha256_hex(slice_str(whole)).text, DESK_DIGITS);
    return name;
}

static int check_id(struct ask *ask, const char *id) {
    return id[strspn(id, "abcdefghijklmnopqrstuvwxyz0123456789")]
               ? REFUSE(ask, BUILD_NOT_FOUND, "\"%s\" is no build's id or upload's hash", id)
               : 0;
}

static int write_file(struct ask *ask, const char *template, const char *id, const char *type, struct slice text) {
    return TELL(ask, FILE_WRITE, "{ss ss++ so}", "workspace", desk_of(ask, template).text, "path", "builds/", id, type,
                "content", base64_json(text));
}

static int write_order(struct ask *ask, const char *template, const char *id, json_t *order) {
    scoped(buf_free) struct buf text = { 0 };
    json_append(&text, json_incref(order));
    return text.len > ORDER_BYTES_MAX ? REFUSE(ask, TOO_BIG, "there are too many tags")
                                      : write_file(ask, template, id, ".json", buf_slice(&text));
}

static int gather(void *text, const void *response, struct err *err) {
    buf_append(text, slice_of_bytes(((const Bothy__V1__FileServiceReadResponse *)response)->content));
    return ((struct buf *)text)->len > ORDER_BYTES_MAX;
}

static json_t *read_order(struct ask *ask) {
    scoped(buf_free) struct buf text = { 0 };
    if (check_id(ask, ask->words[1]) == 0 &&
        errand_call(ask->errand, METHOD_FILE_READ,
                    json_pack("{ss ss++}", "workspace", desk_of(ask, ask->words[0]).text, "path", "builds/",
                              ask->words[1], ".json"),
                    gather, &text, ask->err) == 0)
        return json_parse_bounded(buf_slice(&text), ask->err);
    if (err_code(ask->err->reason) == CODE_NOT_FOUND)
        REFUSE(ask, BUILD_NOT_FOUND,
               "the template has no build \"%s\" of the last hours; `bothy build ls` lists older ones", ask->words[1]);
    return NULL;
}

/* ---- Asking for a build, and its files ---- */

static int add_size(struct ask *ask, json_t *labels, const char *field, const char *label, uint64_t least) {
    uint64_t count = 0;
    if (number_in(ask, ask->body, field, UINT32_MAX / 1000, &count) < 0) return -1;
    if (count > least) json_object_set_new(labels, label, json_sprintf("%" PRIu64, count));
    return 0;
}

static json_t *read_tags(struct ask *ask, const char *template, const char *own) {
    json_auto_t *tags = own ? json_pack("[s]", own) : json_array();
    json_array_extend(tags, json_object_get(ask->body, "tags"));
    if (!json_array_size(tags)) json_array_append_new(tags, json_string("default"));
    for (size_t i = 0; i < json_array_size(tags); i++) {
        scoped(drop_mem) char *name = mem_printf("%s:%s", template, json_string_value(json_array_get(tags, i)) ?: "");
        if (reference_shorten(name, &(struct reference_text){ 0 }, ask->err) < 0) return NULL;
    }
    return json_incref(tags);
}

static int request_build(struct ask *ask) {
    scoped(drop_mem) char *template = mem_strdup(text_in(ask->body, "name"));
    char *colon = strchr(strrchr(template, '/') ?: template, ':'), id[ID_CHARS + 1];
    if (colon) *colon = '\0';
    crypto_random_word(id, ID_CHARS);
    json_auto_t *tags = read_tags(ask, template, colon ? colon + 1 : NULL),
                *labels = json_pack("{ss}", "e2b.build", id);
    json_auto_t *order = tags ? json_pack("{sO sO}", "tags", tags, "labels", labels) : NULL;
    if (!order || add_size(ask, labels, "cpuCount", "e2b.cpu", 0) < 0 ||
        add_size(ask, labels, "memoryMB", "e2b.memory", 0) < 0 ||
        add_size(ask, labels, "minFreeDiskMb", "e2b.disk", DISK_MIB_DEFAULT) < 0 ||
        TELL(ask, WORKSPACE_CREATE, "{ss s{sI} s{ss ss}}", "name", desk_of(ask, template).text, "resources",
             "memory_bytes", (json_int_t)(128 * MIB), "idle", "stop_after", "60s", "expire_after", "21600s") < 0 ||
        write_order(ask, template, id, order) < 0)
        return -1;
    return ask_reply(ask, 202,
                     json_pack("{ss ss s[s] sO s[s] sb}", "templateID", template, "buildID", id, "names", template,
                               "tags", tags, "aliases", template, "public", false));
}

/* The SDK sends no key of its own with the upload. */
static int offer_upload(struct ask *ask) {
    if (check_id(ask, ask->words[1]) < 0) return -1;
    bool is_present = TELL(ask, FILE_STAT, "{ss ss+}", "workspace", desk_of(ask, ask->words[0]).text, "path", "files/",
                           ask->words[1]) == 0;
    if (!is_present && ask->err->reason != ERR_FILE_NOT_FOUND) return -1;
    const struct http_head *head = errand_head(ask->errand);
    return ask_reply(ask, 201,
                     json_pack("{sb ss++ s{ss}}", "present", is_present, "url", "https://", head->authority, head->path,
                               "headers", "X-API-Key", http_field(head->fields, "x-api-key")));
}

static int upload(struct ask *ask) {
    struct short_text desk = desk_of(ask, ask->words[0]);
    char draft[ID_CHARS + 1];
    crypto_random_word(draft, ID_CHARS);
    const char *hash = ask->words[1];
    scoped(drop_message) void *unpacked =
        check_id(ask, hash) < 0
            ? NULL
            : transfer_body(ask, METHOD_FILE_UPLOAD_TAR,
                            json_pack("{ss ss+}", "workspace", desk.text, "path", "files/.", draft));
    if (!unpacked || TELL(ask, FILE_REMOVE, "{ss ss+ sb sb}", "workspace", desk.text, "path", "files/", hash,
                          "recursive", true, "missing_ok", true) < 0)
        return -1;
    /* The SDK sends those of several steps at once, and two may be the same. */
    if (TELL(ask, FILE_MOVE, "{ss ss+ ss+}", "workspace", desk.text, "path", "files/.", draft, "destination", "files/",
             hash) < 0 &&
        ask->err->reason != ERR_DIRECTORY_NOT_EMPTY)
        return -1;
    return ask_reply(ask, 200, json_object());
}

/* ---- Starting it ---- */

static int write_dockerfile(struct ask *ask, json_t *labels) {
    const char *from = text_in(ask->body, "fromImage"), *template = text_in(ask->body, "fromTemplate");
    if (json_is_object(json_object_get(ask->body, "fromImageRegistry")))
        return REFUSE(ask, UNIMPLEMENTED,
                      "bothy takes no registry's password in a template; store it with `bothy secret set NAME --host "
                      "REGISTRY --basic-user USER`");
    if (!template[0] && (text_equal(from, "e2bdev/base") || text_equal(from, "e2bdev/base:latest"))) template = "base";
    scoped(drop_message) Bothy__V1__Image *image = template[0] ? template_find(ask, template) : NULL;
    if (template[0] && !image) return -1;
    struct template_base base = { image ? image->name : from, image && image->config ? image->config->user : NULL };
    scoped(buf_free) struct buf text = { 0 };
    if (dockerfile_write(ask->body, base, labels, &text, ask->err) < 0) return -1;
    return write_file(ask, ask->words[0], ask->words[1], ".Dockerfile", buf_slice(&text));
}

static int start_build(struct ask *ask) {
    const char *template = ask->words[0], *id = ask->words[1];
    json_auto_t *order = read_order(ask);
    if (!order) return -1;
    if (text_in(order, "build")[0]) return ask_reply(ask, 202, json_object());
    const json_t *steps = json_object_get(ask->body, "steps");
    bool is_forced = json_is_true(json_object_get(ask->body, "force"));
    for (size_t i = 0; i < json_array_size(steps); i++)
        is_forced |= json_is_true(json_object_get(json_array_get(steps, i), "force"));
    if (write_dockerfile(ask, json_object_get(order, "labels")) < 0) return -1;
    scoped(drop_message) Bothy__V1__ImageServiceBuildResponse *begun =
        ASK(ask, IMAGE_BUILD, "{s{ss} ss++ ss++ s{s[s]} sb}", "source", "workspace", desk_of(ask, template).text,
            "file", "builds/", id, ".Dockerfile", "name", template, ":",
            json_string_value(json_array_get(json_object_get(order, "tags"), 0)), "egress", "allow", "public",
            "no_cache", is_forced);
    if (!begun) return -1;
    json_array_remove(json_object_get(order, "tags"), 0);
    json_object_set_new(order, "build", json_string(begun->build->id));
    return write_order(ask, template, id, order) < 0 ? -1 : ask_reply(ask, 202, json_object());
}

/* ---- Its status. The SDK counts the entries that it has had, so they may only be added to. ---- */

struct watching {
    struct errand *errand;
    Bothy__V1__Build *build;
    struct buf log; /* Each step's heading, and then its lines. */
    size_t step_count;
};

static void watching_free(struct watching *watching) {
    message_free(watching->build);
    buf_free(&watching->log);
}

static bool has_ended(Bothy__V1__BuildState state) { return state >= BUILD_STATE(SUCCEEDED); }

static void add_headings(struct watching *watching, size_t count) {
    for (; watching->step_count < MIN(count, watching->build->n_steps) && watching->log.len < LOG_BYTES_MAX;
         watching->step_count++) {
        const Bothy__V1__Step *step = watching->build->steps[watching->step_count];
        bool is_open = watching->log.len && watching->log.ptr[watching->log.len - 1] != '\n';
        buf_printf(&watching->log, "%s[%zu] %.300s%s\n", is_open ? "\n" : "", watching->step_count + 1, step->command,
                   step->cached ? " (cached)" : "");
    }
}

static int watch(void *ctx, const void *message, struct err *err) {
    struct watching *watching = ctx;
    const Bothy__V1__BuildServiceWatchResponse *response = message;
    if (response->build && !watching->build) watching->build = message_clone(response->build);
    if (response->build || !watching->build || response->step_index >= watching->build->n_steps) return 0;
    add_headings(watching, response->step_index + 1);
    size_t len = MIN(response->log.len, LOG_BYTES_MAX - MIN(watching->log.len, LOG_BYTES_MAX));
    buf_append(&watching->log, slice_of(response->log.data, len));
    return errand_hold(watching->errand, len, err);
}

static json_t *entries_of(struct watching *watching, uint64_t skipped) {
    const Bothy__V1__Build *build = watching->build;
    size_t ended_count = 0;
    while (ended_count < build->n_steps && has_ended(build->steps[ended_count]->state) &&
           build->steps[ended_count]->state != BUILD_STATE(CANCELED))
        ended_count++;
    add_headings(watching, ended_count);
    if (has_ended(build->state) && watching->log.len && watching->log.ptr[watching->log.len - 1] != '\n')
        buf_printf(&watching->log, "\n");
    json_t *entries = json_array();
    struct slice rest = buf_slice(&watching->log), line;
    for (const uint8_t *end;
         rest.len && (end = memchr(rest.ptr, '\n', rest.len)) && json_array_size(entries) < ENTRIES_MAX;) {
        (void)slice_take(&rest, (size_t)(end - rest.ptr) + 1, &line);
        if (skipped) {
            skipped--;
            continue;
        }
        scoped(drop_mem) char *text = mem_copy(line.ptr, line.len - 1);
        text_make_printable(text);
        json_array_append_new(entries, json_pack("{ss ss ss}", "timestamp", clock_format(clock_wall_us()).text, "level",
                                                 "info", "message", text));
    }
    return entries;
}

static int status(struct ask *ask) {
    uint64_t skipped = 0;
    json_auto_t *order = number_in(ask, ask->query, "logsOffset", UINT32_MAX, &skipped) < 0 ? NULL : read_order(ask);
    json_auto_t *answer = json_pack("{ss ss ss s[] s[]}", "templateID", ask->words[0], "buildID", ask->words[1],
                                    "status", "waiting", "logs", "logEntries");
    if (!order || !text_in(order, "build")[0]) return order ? ask_reply(ask, 200, json_incref(answer)) : -1;
    scoped(watching_free) struct watching watching = { ask->errand };
    if (errand_call(ask->errand, METHOD_BUILD_WATCH,
                    json_pack("{ss sb}", "build", text_in(order, "build"), "until_now", true), watch, &watching,
                    ask->err) < 0)
        return -1;
    const Bothy__V1__Build *build = watching.build;
    if (!build) return REFUSE(ask, INTERNAL, "the build's state was not told");
    bool is_ready = build->state == BUILD_STATE(SUCCEEDED), has_failed = has_ended(build->state) && !is_ready;
    json_t *tags = json_object_get(order, "tags");
    /* A build gives its image one name. The others are given once, or a late look would move them back. */
    if (is_ready && json_array_size(tags) &&
        (template_add_tags(ask, build->image_digest, ask->words[0], tags) < 0 || json_array_clear(tags) < 0 ||
         write_order(ask, ask->words[0], ask->words[1], order) < 0))
        return -1;
    json_object_set_new(answer, "status", json_string(is_ready ? "ready" : has_failed ? "error" : "building"));
    json_object_set_new(answer, "logEntries", entries_of(&watching, skipped));
    if (has_failed) json_object_set_new(answer, "reason", json_pack("{ss}", "message", build->state_message));
    return ask_reply(ask, 200, json_incref(answer));
}

const struct endpoint build_endpoints[] = {
    { "POST", "/v3/templates", request_build },        { "GET", "/templates/*/files/*", offer_upload },
    { "PUT", "/templates/*/files/*", upload, RAW },    { "POST", "/v2/templates/*/builds/*", start_build },
    { "GET", "/templates/*/builds/*/status", status }, { 0 },
};
