#include "common/daemon/daemon.h"

#include "common/base/log.h"
#include "common/base/mem.h"
#include "common/base/text.h"

#include "common/daemon/scrapes.h"
#include <assert.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#define KEYS_MAX 64
#define FREED_BYTES_MAX (16 * MIB) /* An export takes and frees megabytes for each sheet. */

/* It follows the program's own settings in memory. */
struct common_settings {
    char *metrics_listen, *log_format, *log_level;
};

static struct {
    const char *path;
    struct config_key keys[KEYS_MAX + 1];
    size_t lines[KEYS_MAX];
    const struct common_settings *common;
} config;

static struct loop *main_loop;
static struct err failure;
static int ready_fd = -1;
static char *notify_socket;
static bool restarting, signalled;

static void tell_parent(const char *text) {
    if (ready_fd >= 0) (void)dprintf(ready_fd, "%s\n", text);
    drop_fd(&ready_fd);
}

/* sd_notify(3)'s protocol. */
static void tell_systemd(void) {
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    text_copy(address.sun_path, notify_socket ?: "");
    socklen_t len = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(address.sun_path));
    if (address.sun_path[0] == '@') address.sun_path[0] = '\0';
    scoped(drop_fd) int fd = notify_socket ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;
    if (fd >= 0) (void)sendto(fd, "READY=1", strlen("READY=1"), MSG_NOSIGNAL, (struct sockaddr *)&address, len);
}

void daemon_ready(void) {
    static bool told;
    if (!told) log_info("ready");
    if (!told) tell_systemd();
    told = true;
    tell_parent("ready");
}

void daemon_fail(const struct err *err) {
    if (!failure.reason) failure = *err;
    loop_stop(main_loop);
}

void daemon_restart(const struct err *why) {
    if (!restarting) log_warn("beginning again: %s", why->text);
    restarting = true;
    loop_stop(main_loop);
}

static void prepare_process(void) {
    uint64_t fd;
    const char *text = getenv("BOTHY_READY_FD");
    if (text && text_parse_u64(text, &fd) && fcntl((int)fd, F_SETFD, FD_CLOEXEC) == 0) ready_fd = (int)fd;
    if ((text = getenv("NOTIFY_SOCKET"))) notify_socket = mem_strdup(text);
    (void)unsetenv("BOTHY_READY_FD");
    (void)unsetenv("NOTIFY_SOCKET");
    (void)signal(SIGPIPE, SIG_IGN);
    mem_keep_freed(FREED_BYTES_MAX);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0) return;
    files.rlim_cur = files.rlim_max;
    (void)setrlimit(RLIMIT_NOFILE, &files);
}

static void on_signal(void *loop) {
    signalled = true;
    loop_stop(loop);
}

static void run(const struct daemon *daemon, const void *settings) {
    if (!(main_loop = loop_new(&failure))) return;
    struct signal_watch *term = signal_watch_new(main_loop, SIGTERM, on_signal, main_loop);
    struct signal_watch *interrupt = signal_watch_new(main_loop, SIGINT, on_signal, main_loop);
    const char *address = config.common->metrics_listen;
    struct http_server *scrapes = address[0] ? scrapes_listen(main_loop, daemon->name, address, &failure) : NULL;
    if (failure.reason) (void)config_blame("metrics_listen", &failure);
    for (restarting = true; restarting && !signalled && !failure.reason;) {
        struct err err;
        restarting = false;
        void *state = daemon->start(main_loop, settings, &err);
        if (!state) daemon_fail(&err);
        while (state && !restarting && !signalled && !failure.reason) loop_run(main_loop);
        if (state) daemon->stop(state);
    }
    http_server_free(scrapes);
    signal_watch_free(term);
    signal_watch_free(interrupt);
    loop_free(take_ptr(&main_loop));
}

/* ---- The configuration ---- */

/* Puts the file and line before a sentence that names a key which the file has. */
static void locate(struct err *err) {
    const char *first = NULL;
    size_t line = 0;
    for (size_t i = 0; config.keys[i].name; i++) {
        scoped(drop_mem) char *quoted = mem_printf("`%s`", config.keys[i].name);
        const char *found = config.lines[i] ? strstr(err->text, quoted) : NULL;
        if (!found || (first && first < found)) continue;
        first = found;
        line = config.lines[i];
    }
    if (first) err_prefix(err, "%s:%zu", config.path, line);
}

static int apply_common(const struct common_settings *common, struct err *err) {
    bool as_json = text_equal(common->log_format, "json"), only_trouble = text_equal(common->log_level, "warn");
    if (!as_json && !text_equal(common->log_format, "text"))
        return config_refuse("log_format", err, "write text or json");
    if (!only_trouble && !text_equal(common->log_level, "info"))
        return config_refuse("log_level", err, "write info or warn");
    log_set_style(as_json, only_trouble);
    return 0;
}

void *daemon_load(const struct daemon *daemon, const char *path, struct err *err) {
    size_t count = 0, at = daemon->settings_size;
    for (; daemon->keys[count].name; count++) config.keys[count] = daemon->keys[count];
    const struct config_key common[] = {
        { "metrics_listen", CONFIG_STRING, at + offsetof(struct common_settings, metrics_listen), "" },
        { "log_format", CONFIG_STRING, at + offsetof(struct common_settings, log_format), "text" },
        { "log_level", CONFIG_STRING, at + offsetof(struct common_settings, log_level), "info" },
    };
    assert(count + COUNT_OF(common) <= KEYS_MAX && at % sizeof(char *) == 0);
    memcpy(config.keys + count, common, sizeof common);
    char *settings = mem_alloc(1, at + sizeof *config.common);
    config.path = path;
    config.common = (const void *)(settings + at);
    log_set_program(daemon->name);
    if (config_load_lines(path, config.keys, settings, config.lines, err) == 0) {
        if (apply_common(config.common, err) == 0 && (!daemon->check || daemon->check(settings, err) == 0))
            return settings;
        locate(err);
    }
    daemon_unload(settings);
    return NULL;
}

void daemon_unload(void *settings) {
    if (settings) config_free(config.keys, settings);
    free(settings);
}

int daemon_main(const struct daemon *daemon, int argc, char **argv) {
    if (argc == 2 && text_equal(argv[1], "--version")) return printf("bothy-%s %s\n", daemon->name, BOTHY_VERSION) < 0;
    bool only_checks = argc == 3 && text_equal(argv[1], "--check-config");
    if (argc != 3 || (!only_checks && !text_equal(argv[1], "--config"))) {
        bool asked = argc == 2 && text_equal(argv[1], "--help");
        (void)fprintf(asked ? stdout : stderr,
                      "usage: bothy-%s --config FILE\n       bothy-%s --check-config FILE\n\n%s\n", daemon->name,
                      daemon->name, daemon->summary);
        return asked ? 0 : 2;
    }
    prepare_process();
    void *settings = daemon_load(daemon, argv[2], &failure);
    if (settings && !only_checks) {
        run(daemon, settings);
        if (failure.reason) locate(&failure);
    }
    daemon_unload(settings);
    if (!failure.reason) return 0;
    log_error("%s", failure.text);
    tell_parent(failure.text);
    return 1;
}
