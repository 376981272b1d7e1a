/* `bothy join`, and `bothy keygen` for the programs that do not join. */
#include "tools/cli/frame/invitation.h"
#include "tools/cli/frame/output.h"
#include "tools/cli/local/cluster/cluster.h"
#include "tools/cli/local/commands.h"

#include "common/base/fs.h"
#include "common/base/mem.h"
#include "proto/bus/key.h"
#include "tools/cli/local/cluster/merge.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <netdb.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define NODE_PORT "7403"
#define TEMPLATE_BYTES_MAX (64 * KIB)

static int write_key(const char *path, const struct bus_key_pair *pair, struct err *err) {
    return cluster_write_secret(path, pair->secret_hex, err);
}

static int run_keygen(const struct args *args, struct err *err) {
    struct bus_key_pair pair;
    const char *path = args->words[0];
    if (bus_key_load(path, &pair, err) < 0 &&
        (err->reason != ERR_FILE_NOT_FOUND || bus_key_generate(&pair, err) < 0 || write_key(path, &pair, err) < 0))
        return -1;
    args->json ? output_json(json_pack("{ss}", "publicKey", pair.public_hex)) : output_line("%s", pair.public_hex);
    return 0;
}

const struct command keygen_command = {
    .name = "keygen",
    .summary = "make a program's secret key, and print its public half",
    .details = "If FILE exists, it stays as it is, and its public half is printed.\n",
    ONE_WORD("FILE"),
    .run = run_keygen,
};

static const struct bothy_membership *ask_to_join(const struct invitation *invitation, const char *public_key,
                                                  struct err *err) {
    scoped(drop_fd) int fd = memfd_create("authority", MFD_CLOEXEC);
    scoped(drop_mem) char *ca_file = mem_printf("/proc/self/fd/%d", fd);
    if (fd < 0 || fs_write_all(fd, slice_str(invitation->authority)) < 0) {
        err_set(err, ERR_INTERNAL, errno, "cannot hold the cluster's certificate");
        return NULL;
    }
    struct bothy_error error;
    struct bothy *client = bothy_open(BOTHY_OPTIONS(bothy_settings, .url = invitation->url, .token = invitation->secret,
                                                    .admin_token = invitation->secret,
                                                    .ca_file = invitation->authority[0] ? ca_file : NULL),
                                      &error);
    const struct bothy_membership *membership = client ? bothy_node_join(client, public_key, &error) : NULL;
    bothy_close(client);
    if (!membership) (void)err_from_sdk(err, &error);
    if (!membership && err->reason == ERR_UNAUTHENTICATED)
        (void)err_set(err, err->reason, 0,
                      "the invitation has been used, replaced or has expired; `bothy admin node invite` makes another");
    return membership;
}

/* That from which this machine reaches "tcp://HOST:PORT". Nothing is sent. */
static int find_own_address(const char *peer, char out[NI_MAXHOST], struct err *err) {
    scoped(drop_mem) char *host = mem_strdup(text_after(peer, "tcp://[") ?: text_after(peer, "tcp://") ?: peer);
    host[strcspn(host, strchr(host, ']') ? "]" : ":")] = '\0';
    struct addrinfo *found = NULL;
    struct sockaddr_storage own;
    socklen_t len = sizeof own;
    scoped(drop_fd) int fd = getaddrinfo(host, NODE_PORT, &(struct addrinfo){ .ai_socktype = SOCK_DGRAM }, &found) == 0
                                 ? socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0)
                                 : -1;
    bool is_found = fd >= 0 && connect(fd, found->ai_addr, found->ai_addrlen) == 0 &&
                    getsockname(fd, (struct sockaddr *)&own, &len) == 0 &&
                    getnameinfo((struct sockaddr *)&own, len, out, NI_MAXHOST, NULL, 0, NI_NUMERICHOST) == 0;
    if (found) freeaddrinfo(found);
    return is_found ? 0
                    : err_set(err, ERR_UNAVAILABLE, 0,
                              "this machine has no route to the scheduler at %s; mend that, or give --address, and "
                              "invite it again",
                              host);
}

static int read_template(const char *program, struct buf *out, struct err *err) {
    scoped(drop_mem) char *bin = fs_program_dir(err),
                          *path = bin ? mem_printf("%s/../share/bothy/config/%s.yaml", bin, program) : NULL;
    return path ? fs_read(AT_FDCWD, path, TEMPLATE_BYTES_MAX, out, err) : -1;
}

/* Each @NAME@ becomes its value. A file that is there keeps the operator's other lines. */
static int write_config(const char *config_dir, const char *program, struct buf *template, const struct map *values,
                        struct err *err) {
    scoped(drop_mem) char *dir = mem_printf("%s/%s", config_dir, program),
                          *path = mem_printf("%s/%s.yaml", dir, program), *base_path = mem_printf("%s/.generated", dir),
                          *rest = mem_strdup(buf_cstr(template));
    scoped(buf_free) struct buf filled = { 0 }, before = { 0 }, file = { 0 }, merged = { 0 };
    bool is_name = false;
    for (char *next = rest, *part; (part = strsep(&next, "@")); is_name = !is_name)
        buf_printf(&filled, "%s", is_name ? (char *)map_get(values, part) ?: "" : part);
    (void)fs_read(AT_FDCWD, base_path, TEMPLATE_BYTES_MAX, &before, err);
    (void)fs_read(AT_FDCWD, path, MIB, &file, err);
    merge_config(buf_cstr(&before), buf_cstr(&filled), buf_cstr(&file), &merged);
    if (fs_make_dirs(AT_FDCWD, dir, 0755, err) < 0 ||
        fs_replace(AT_FDCWD, path, buf_slice(file.len ? &merged : &filled), 0644, err) < 0)
        return -1;
    return fs_replace(AT_FDCWD, base_path, buf_slice(&filled), 0644, err);
}

static int configure(const struct args *args, const struct bothy_membership *membership, const char *state_dir,
                     struct buf templates[2], struct err *err) {
    char own[NI_MAXHOST];
    const char *address = args_value(args, "address", own), *config_dir = args_value(args, "config-dir", "/etc/bothy");
    if (address == own && find_own_address(membership->scheduler_addresses[0] ?: "", own, err) < 0) return -1;
    scoped(drop_mem) char *host = mem_printf(strchr(address, ':') ? "[%s]" : "%s", address),
                          *schedulers = output_join(membership->scheduler_addresses, "\", \""),
                          *billings = output_join(membership->billing_addresses, "\", \"");
    const char *const pairs[][2] = { { "NAME", membership->name },
                                     { "ADDRESS", host },
                                     { "STATE_DIR", state_dir },
                                     { "STORE", args_value(args, "store", "") },
                                     { "UNLESS_STORE", args_flag(args, "store") ? "" : "#" },
                                     { "SCHEDULERS", schedulers },
                                     { "SCHEDULER_KEY", membership->scheduler_key },
                                     { "BILLINGS", billings },
                                     { "BILLING_KEY", membership->billing_key } };
    scoped(map_drop) struct map values = { 0 };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) map_put(&values, pairs[i][0], (void *)pairs[i][1]);
    return write_config(config_dir, "nodelet", &templates[0], &values, err) < 0
               ? -1
               : write_config(config_dir, "gateway", &templates[1], &values, err);
}

static int start_units(struct err *err) {
    static const char *const steps[][5] = { { "systemctl", "enable", "--quiet", "bothy-node.target" },
                                            { "systemctl", "restart", "bothy-gateway.service",
                                              "bothy-nodelet.service" },
                                            { "systemctl", "start", "bothy-node.target" } };
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        pid_t pid;
        int status = 1;
        if (posix_spawnp(&pid, steps[i][0], NULL, NULL, (char *const *)steps[i], environ) == 0)
            (void)TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
        if (status != 0)
            return err_set(err, ERR_UNAVAILABLE, 0,
                           "the node has joined, but has not started; see `journalctl -u bothy-nodelet`");
    }
    return 0;
}

static int join(const struct args *args, struct invitation *invitation, struct buf templates[2], struct err *err) {
    const char *state_dir = args_value(args, "state-dir", "/var/lib/bothy-node");
    scoped(drop_mem) char *key_file = mem_printf("%s/node.key", state_dir);
    struct bus_key_pair pair;
    if (state_dir[0] != '/' || strpbrk(state_dir, "\"\\\n"))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "--state-dir must be an absolute path without quotes");
    /* The invitation works once, so all that can fail first does. */
    if (invitation_unpack(args->words[0], invitation, err) < 0 || cluster_require_root(err) < 0 ||
        read_template("nodelet", &templates[0], err) < 0 || read_template("gateway", &templates[1], err) < 0 ||
        fs_make_dirs(AT_FDCWD, state_dir, 0700, err) < 0 || bus_key_generate(&pair, err) < 0)
        return -1;
    const struct bothy_membership *membership = ask_to_join(invitation, pair.public_hex, err);
    if (!membership) return -1;
    bool starts = !args_flag(args, "no-start") && access("/run/systemd/system", F_OK) == 0;
    int rc = write_key(key_file, &pair, err) < 0 || configure(args, membership, state_dir, templates, err) < 0 ||
                     (starts && start_units(err) < 0)
                 ? -1
                 : 0;
    if (rc == 0 && args->json) output_json(json_pack("{ss sb}", "name", membership->name, "started", starts));
    if (rc == 0 && !args->json)
        output_line("This machine has joined as %s%s.", membership->name,
                    starts ? ", and is running" : "; start its gateway and its nodelet");
    bothy_free(membership);
    return rc;
}

static int run_join(const struct args *args, struct err *err) {
    struct invitation invitation = { 0 };
    struct buf templates[2] = { 0 };
    int rc = join(args, &invitation, templates, err);
    buf_free(&invitation.text);
    buf_free(&templates[0]);
    buf_free(&templates[1]);
    return rc;
}

const struct command join_command = {
    .name = "join",
    .summary = "make this machine a node of a cluster",
    .details =
        "`bothy admin node invite` prints the whole command. It makes the node's key, writes its configuration,\n"
        "and starts its systemd units.\n",
    .options =
        (const struct command_option[]){
            { "address", "ADDRESS", "where edges reach it (default that from which it reaches the scheduler)", 0 },
            { "store", "DIR", "the cluster's store, if that is a directory and not a bucket", 0 },
            { "config-dir", "DIR", "where its configuration goes (default /etc/bothy)", 0 },
            { "state-dir", "DIR", "where its disks and its key go (default /var/lib/bothy-node)", 0 },
            { "no-start", NULL, "leave the units alone", 0 },
            { 0 } },
    ONE_WORD("INVITATION"),
    .run = run_join,
};
