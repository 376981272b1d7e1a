#include "tools/cli/local/cluster/provision.h"

#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/crypto.h"
#include "proto/bus/key.h"
#include "tools/cli/local/cluster/certificate.h"
#include "tools/cli/local/cluster/merge.h"
#include "tools/cli/local/cluster/programs.h"

#include <errno.h>
#include <sys/stat.h>

#define CONFIG_BYTES_MAX MIB
#define SECRETS_KEY_FILE "secrets/secrets.key"

static const struct directory {
    const char *path;
    uid_t uid;
    gid_t gid;
    mode_t mode;
} directories[] = {
    { "config", 0, 0, 0711 },
    { "config/.generated", 0, 0, 0700 },
    { "secrets", 0, 0, 0711 },
    { "logs", 0, 0, 0700 },
    { "data", 0, 0, 0711 },
    { "data/redis", CONTROL_UID, CONTROL_UID, 0700 },
    { "data/store", CONTROL_UID, CONTROL_UID, 0700 },
    { "data/edge", EDGE_UID, EDGE_UID, 0700 },
    { "data/worker", WORKER_UID, WORKER_UID, 0700 },
    { "run", 0, 0, 0711 },
    { "run/gateway", GATEWAY_UID, GATEWAY_UID, 0700 },
    { "run/bus", CONTROL_UID, CONTROL_UID, 0711 }, /* Keys guard its sockets. */
};

/* What the configs are made from. */
struct plan {
    const struct cluster_settings *settings;
    struct programs programs;
    struct bus_key_pair keys[PROGRAMS_MAX];
    struct sha256_hex operator_token;
};

static int set_owner(const char *path, uid_t uid, gid_t gid, mode_t mode, struct err *err) {
    if (chown(path, uid, gid) == 0 && chmod(path, mode) == 0) return 0;
    return err_set(err, ERR_INTERNAL, errno, "cannot give %s to uid %u", path, uid);
}

static int ensure_key(const struct program *program, struct bus_key_pair *ret_pair, struct err *err) {
    if (bus_key_load(program->key, ret_pair, err) < 0 &&
        (err->reason != ERR_FILE_NOT_FOUND || bus_key_generate(ret_pair, err) < 0 ||
         cluster_write_secret(program->key, ret_pair->secret_hex, err) < 0))
        return -1;
    return set_owner(program->key, program->uid, program->uid, 0400, err);
}

static int ensure_operator_token(struct sha256_hex *ret_hash, struct err *err) {
    if (access(OPERATOR_TOKEN_FILE, F_OK) < 0) {
        struct token_secret fresh = crypto_new_token();
        if (cluster_write_secret(OPERATOR_TOKEN_FILE, fresh.text, err) < 0) return -1;
    }
    scoped(drop_mem) char *token = fs_read_line(OPERATOR_TOKEN_FILE, err);
    if (!token) return -1;
    if (!token[0])
        return err_set(err, ERR_MALFORMED, 0, OPERATOR_TOKEN_FILE " is empty; remove it, and a new one will be made");
    *ret_hash = crypto_sha256_hex(slice_str(token));
    return 0;
}

static int ensure_secrets_key(struct err *err) {
    uint8_t key[32];
    char hex[2 * sizeof key + 1];
    crypto_random(key, sizeof key);
    text_hex(slice_of(key, sizeof key), hex);
    if (access(SECRETS_KEY_FILE, F_OK) < 0 && cluster_write_secret(SECRETS_KEY_FILE, hex, err) < 0) return -1;
    return set_owner(SECRETS_KEY_FILE, CONTROL_UID, CONTROL_UID, 0400, err);
}

static void print_redis(struct buf *out) {
    buf_printf(out, "port 0\n"
                    "dir data/redis\n"
                    "unixsocket redis.sock\n"
                    "unixsocketperm 600\n"
                    "appendonly yes\n"
                    "appendfsync always\n"
                    "maxmemory-policy noeviction\n"
                    "save \"\"\n");
}

static void print_peers(const struct plan *plan, const char *heading, enum program_kind kind, struct buf *out) {
    buf_printf(out, "%s:\n", heading);
    for (size_t i = 0; i < plan->programs.count; i++) {
        const struct program *peer = &plan->programs.items[i];
        if (peer->kind == kind)
            buf_printf(out, "  %s: %s\n", peer->node[0] ? peer->node : peer->name, plan->keys[i].public_hex);
    }
}

static void print_bus_server(const struct plan *plan, const struct program *program, struct buf *out) {
    buf_printf(out, "listen: ipc://run/bus/%s.sock\nredis: unix:" REDIS_SOCKET "\n", program->name);
    print_peers(plan, "edges", PROGRAM_EDGE, out);
    if (program->kind == PROGRAM_SCHEDULER) print_peers(plan, "nodes", PROGRAM_NODELET, out);
}

static void print_bus_client(const struct plan *plan, const struct program *program, struct buf *out) {
    for (size_t i = 0; i < plan->programs.count; i++) {
        const struct program *peer = &plan->programs.items[i];
        bool is_known = peer->kind == PROGRAM_SCHEDULER ||
                        (peer->kind == PROGRAM_BILLING && program->kind != PROGRAM_WORKER) ||
                        (peer->kind == PROGRAM_WORKER && program->kind == PROGRAM_SCHEDULER);
        if (peer == program || !is_known) continue;
        /* The scheduler calls neither billing nor the worker, but admits them. */
        if (program->kind != PROGRAM_SCHEDULER) buf_printf(out, "%s: ipc://run/bus/%s.sock\n", peer->name, peer->name);
        buf_printf(out, "%s_key: %s\n", peer->name, plan->keys[i].public_hex);
    }
}

static void print_config(const struct plan *plan, const struct program *program, struct buf *out) {
    const struct cluster_settings *settings = plan->settings;
    enum program_kind kind = program->kind;
    buf_printf(out, "# Made by `bothy up`, which keeps your changes. `bothy up --restart` applies them.\n");
    if (kind == PROGRAM_REDIS) return print_redis(out);
    if (kind == PROGRAM_GATEWAY) return buf_printf(out, "listen: unix:run/gateway/%s.sock\n", program->node);
    if (kind == PROGRAM_SCHEDULER || kind == PROGRAM_BILLING) print_bus_server(plan, program, out);
    if (kind == PROGRAM_SCHEDULER)
        buf_printf(out, "operator_token_sha256: %s\nsecrets_key_file: " SECRETS_KEY_FILE "\napi_url: %s\n",
                   plan->operator_token.text, cluster_url(settings).text);
    if (kind == PROGRAM_NODELET)
        buf_printf(out, "name: %s\nlisten: unix:run/%s.sock\nedge_uid: %u\nstate_dir: data/%s\n", program->node,
                   program->node, EDGE_UID, program->node);
    if (kind == PROGRAM_NODELET) buf_printf(out, "gateway: unix:run/gateway/%s.sock\n", program->node);
    if (kind == PROGRAM_EDGE)
        buf_printf(out,
                   "listen: \"%s:%u\"\ncertificate_file: " EDGE_CERTIFICATE_FILE
                   "\nprivate_key_file: " EDGE_TLS_KEY_FILE "\nstate_dir: data/edge\n",
                   text_equal(settings->listen, "::") ? "[::]" : settings->listen, (unsigned)settings->port);
    if (kind == PROGRAM_SCHEDULER || kind == PROGRAM_EDGE)
        buf_printf(out, "workspace_domain: " WORKSPACE_DOMAIN "%s\n", cluster_port_suffix(settings).text);
    if (kind == PROGRAM_WORKER)
        buf_printf(out, "api_url: %s\napi_ca_file: " CA_FILE "\nstate_dir: data/worker\n", cluster_url(settings).text);
    if (kind != PROGRAM_EDGE && kind != PROGRAM_WORKER) buf_printf(out, "store: data/store\n");
    print_bus_client(plan, program, out);
    buf_printf(out, "secret_key_file: %s\n", program->key);
}

static int read_if_there(const char *path, struct buf *out, struct err *err) {
    return fs_read(AT_FDCWD, path, CONFIG_BYTES_MAX, out, err) < 0 && err->reason != ERR_FILE_NOT_FOUND ? -1 : 0;
}

static int replace_if_changed(const char *path, const struct buf *was, const struct buf *text, struct err *err) {
    return slice_equal(buf_slice(was), buf_slice(text)) ? 0 : fs_replace(AT_FDCWD, path, buf_slice(text), 0600, err);
}

static int write_config(const struct plan *plan, const struct program *program, struct err *err) {
    scoped(drop_mem) char *copy = mem_printf("config/.generated/%s", program->label);
    scoped(buf_free) struct buf before = { 0 }, now = { 0 }, file = { 0 }, merged = { 0 };
    if (read_if_there(copy, &before, err) < 0 || read_if_there(program->config, &file, err) < 0) return -1;
    print_config(plan, program, &now);
    merge_config(buf_cstr(&before), buf_cstr(&now), buf_cstr(&file), &merged);
    /* The copy goes last: were it ahead of the file, the file's old values would pass for the operator's. */
    if (replace_if_changed(program->config, &file, &merged, err) < 0 ||
        set_owner(program->config, 0, program->uid, 0640, err) < 0)
        return -1;
    return replace_if_changed(copy, &before, &now, err);
}

int provision(const struct cluster_settings *settings, struct err *err) {
    for (const struct directory *dir = directories; dir < directories + COUNT_OF(directories); dir++)
        if (fs_make_dirs(AT_FDCWD, dir->path, 0700, err) < 0 ||
            set_owner(dir->path, dir->uid, dir->gid, dir->mode, err) < 0)
            return -1;
    struct plan plan = { .settings = settings, .programs = programs_of(settings) };
    if (certificates_ensure(time(NULL), err) < 0 || set_owner(EDGE_TLS_KEY_FILE, EDGE_UID, EDGE_UID, 0400, err) < 0 ||
        ensure_operator_token(&plan.operator_token, err) < 0 || ensure_secrets_key(err) < 0)
        return -1;
    const struct program *programs = plan.programs.items;
    for (size_t i = 0; i < plan.programs.count; i++)
        if (programs[i].kind != PROGRAM_REDIS && programs[i].kind != PROGRAM_GATEWAY &&
            ensure_key(&programs[i], &plan.keys[i], err) < 0)
            return -1;
    for (size_t i = 0; i < plan.programs.count; i++)
        if (write_config(&plan, &programs[i], err) < 0) return -1;
    return 0;
}
