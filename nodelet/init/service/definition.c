#include "nodelet/init/service/definition.h"

#include "common/base/text.h"
#include "nodelet/ending/allowance.h"

#include <ctype.h>
#include <sys/param.h>

#define MAGIC "bothy-service"
#define ENABLED "enabled"
#define STOPPED "stopped"
#define FIRST_LINE_BYTES_MAX 64
#define RESTART(name) BOTHY__V1__RESTART_POLICY__RESTART_POLICY_##name

typedef Google__Protobuf__Duration Duration;

#define refuse(err, ...) err_set(err, ERR_INVALID_ARGUMENT, 0, __VA_ARGS__)

int definition_check_name(const char *name, struct err *err) {
    size_t len = 0;
    while (isalnum((unsigned char)name[len]) || (len && name[len] && strchr("._-", name[len]))) len++;
    if (len && len <= SERVICE_NAME_CHARS_MAX && !name[len]) return 0;
    return refuse(err,
                  "\"%.80s\" cannot be a service's name; use 1 to %d letters, digits and the marks ._-, starting with "
                  "a letter or digit",
                  name, SERVICE_NAME_CHARS_MAX);
}

static int check_command(const ServiceSpec *spec, struct err *err) {
    if (spec->shell[0] && spec->n_argv > 0)
        return refuse(err, "the service has both `argv` and `shell`; give one of them");
    if (!spec->shell[0] && (spec->n_argv == 0 || !spec->argv[0][0]))
        return refuse(err, "`argv` names no program; give the program and its arguments, or a command line in `shell`");
    for (size_t i = 0; i < spec->n_env; i++)
        if (!spec->env[i]->key[0] || strchr(spec->env[i]->key, '='))
            return refuse(err, "\"%.100s\" cannot name an environment variable; use one that is not empty and has no =",
                          spec->env[i]->key);
    return 0;
}

/* It goes into a request line as it is. */
static bool is_http_path(const char *path) {
    size_t len = 0;
    while (path[len] > ' ' && path[len] <= '~') len++;
    return path[0] == '/' && !path[len] && len <= SERVICE_HTTP_PATH_BYTES_MAX;
}

/* A complete spec points into one of these. */
struct room {
    Duration grace, backoff, max_backoff, ready_timeout;
    Readiness readiness;
};

static int complete_readiness(ServiceSpec *spec, struct room *room, struct err *err) {
    const Readiness *given = take_ptr(&spec->readiness);
    if (!given) return 0;
    if (given->port > UINT16_MAX) return refuse(err, "`readiness.port` is %u; use 1 to 65535", given->port);
    if (given->http_path[0] && !given->port) return refuse(err, "`readiness.http_path` needs a `port`; give one");
    if (given->http_path[0] && !is_http_path(given->http_path))
        return refuse(err,
                      "`readiness.http_path` must start with / and be at most %d bytes; percent-encode spaces and "
                      "whatever is not ASCII",
                      SERVICE_HTTP_PATH_BYTES_MAX);
    uint64_t timeout_ms = SERVICE_READY_DEFAULT_MS;
    if (duration_to_ms(given->timeout, "readiness.timeout", &timeout_ms, err) < 0) return -1;
    if (timeout_ms > SERVICE_READY_MS_MAX) return refuse(err, "`readiness.timeout` is at most an hour");
    if (!given->port && !given->output_pattern[0]) return 0;
    room->ready_timeout = duration_from_ms(timeout_ms);
    room->readiness = *given;
    room->readiness.base.n_unknown_fields = 0;
    room->readiness.timeout = &room->ready_timeout;
    spec->readiness = &room->readiness;
    return 0;
}

static int complete_restarts(ServiceSpec *spec, struct room *room, struct err *err) {
    spec->restart = spec->restart ?: RESTART(ALWAYS);
    if (spec->restart != RESTART(ALWAYS) && spec->restart != RESTART(ON_FAILURE) && spec->restart != RESTART(NEVER))
        return refuse(err, "`restart` is %d, which is no policy; use ALWAYS, ON_FAILURE or NEVER", spec->restart);
    uint64_t backoff_ms = 0, max_ms = 0;
    if (duration_to_ms(spec->backoff, "backoff", &backoff_ms, err) < 0 ||
        duration_to_ms(spec->max_backoff, "max_backoff", &max_ms, err) < 0)
        return -1;
    /* A default gives way to the figure that was given. */
    max_ms = max_ms ?: MAX(backoff_ms, SERVICE_MAX_BACKOFF_DEFAULT_MS);
    backoff_ms = backoff_ms ?: MIN(max_ms, SERVICE_BACKOFF_DEFAULT_MS);
    if (backoff_ms > max_ms) return refuse(err, "`backoff` is longer than `max_backoff`; raise that, or leave it out");
    if (max_ms > (uint64_t)SERVICE_BACKOFF_MS_MAX)
        return refuse(err, "`backoff` and `max_backoff` are at most 24 hours");
    room->backoff = duration_from_ms(backoff_ms);
    room->max_backoff = duration_from_ms(max_ms);
    spec->backoff = &room->backoff;
    spec->max_backoff = &room->max_backoff;
    return 0;
}

static int complete_bounds(ServiceSpec *spec, struct room *room, struct err *err) {
    uint64_t grace_ms = GRACE_DEFAULT_MS;
    if (duration_to_ms(spec->grace_period, "grace_period", &grace_ms, err) < 0) return -1;
    if (grace_ms > GRACE_MAX_MS) return refuse(err, "`grace_period` is at most %d seconds", GRACE_MAX_MS / 1000);
    room->grace = duration_from_ms(grace_ms);
    spec->grace_period = &room->grace;
    spec->log_bytes = spec->log_bytes ?: SERVICE_LOG_DEFAULT_BYTES;
    if (spec->log_bytes >= SERVICE_LOG_BYTES_MIN) return 0;
    return refuse(err, "`log_bytes` is at least %s", text_size(SERVICE_LOG_BYTES_MIN).text);
}

static int by_key(const void *a, const void *b) {
    return strcmp((*(struct message_pair *const *)a)->key, (*(struct message_pair *const *)b)->key);
}

ServiceSpec *definition_complete(const ServiceSpec *given, struct err *err) {
    ServiceSpec spec = given ? *given : (ServiceSpec)BOTHY__V1__SERVICE_SPEC__INIT;
    struct room room;
    if (check_command(&spec, err) < 0 || complete_restarts(&spec, &room, err) < 0 ||
        complete_readiness(&spec, &room, err) < 0 || complete_bounds(&spec, &room, err) < 0)
        return NULL;
    spec.base.n_unknown_fields = 0;
    /* A client may send a map in any order. */
    scoped(drop_mem) void *sorted = spec.n_env ? mem_copy((void *)spec.env, spec.n_env * sizeof(void *)) : NULL;
    if (sorted) qsort(sorted, spec.n_env, sizeof(void *), by_key);
    spec.env = sorted;
    return message_clone(&spec);
}

uint64_t definition_ms(const Duration *duration) {
    return (uint64_t)duration->seconds * 1000 + (uint64_t)duration->nanos / 1000000;
}

struct policy definition_policy(const ServiceSpec *spec) {
    return (struct policy){
        .restarts_after_success = spec->restart == RESTART(ALWAYS),
        .restarts_after_failure = spec->restart != RESTART(NEVER),
        .backoff_ms = definition_ms(spec->backoff),
        .max_backoff_ms = definition_ms(spec->max_backoff),
        .max_restarts = spec->max_restarts,
    };
}

void definition_encode(const ServiceSpec *spec, bool enabled, struct buf *out) {
    buf_printf(out, MAGIC " %d %s %zu\n", DEFINITION_VERSION, enabled ? ENABLED : STOPPED,
               protobuf_c_message_get_packed_size(&spec->base));
    message_pack(spec, out);
}

static int take_first_line(struct slice *file, bool *ret_enabled, struct err *err) {
    const uint8_t *end = file->len ? memchr(file->ptr, '\n', MIN(file->len, FIRST_LINE_BYTES_MAX)) : NULL;
    struct slice taken;
    (void)slice_take(file, end ? (size_t)(end - file->ptr) + 1 : 0, &taken);
    scoped(drop_mem) char *line = end ? mem_copy(taken.ptr, taken.len - 1) : mem_strdup("");
    char *rest = line;
    const char *magic = strsep(&rest, " "), *version_text = strsep(&rest, " "), *state = strsep(&rest, " ");
    uint64_t version, length;
    if (!text_equal(magic, MAGIC) || !version_text || !text_parse_u64(version_text, &version))
        return err_set(err, ERR_DATA_LOSS, 0, "it is not a service's definition");
    if (version != DEFINITION_VERSION)
        return err_set(err, ERR_UNSUPPORTED_VERSION, 0, "it has format %ju, and this release reads format %d",
                       (uintmax_t)version, DEFINITION_VERSION);
    if (!rest || !text_parse_u64(rest, &length) || (!text_equal(state, ENABLED) && !text_equal(state, STOPPED)))
        return err_set(err, ERR_DATA_LOSS, 0, "its first line is damaged");
    /* Protobuf that is cut between two fields reads as a message that lacks the rest. */
    if (length != file->len) return err_set(err, ERR_DATA_LOSS, 0, "it has been cut short or added to");
    *ret_enabled = text_equal(state, ENABLED);
    return 0;
}

ServiceSpec *definition_decode(struct slice file, bool *ret_enabled, struct err *err) {
    if (take_first_line(&file, ret_enabled, err) < 0) return NULL;
    scoped(drop_message) ServiceSpec *stored = message_unpack(&bothy__v1__service_spec__descriptor, file, err);
    ServiceSpec *spec = stored ? definition_complete(stored, err) : NULL;
    if (!spec) err_set(err, ERR_DATA_LOSS, 0, "it is damaged (%.200s)", err->text);
    return spec;
}
