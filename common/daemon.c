#include "common/daemon.h"

#include "common/base/log.h"
#include "common/base/mem.h"
#include "common/base/text.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

static struct loop *main_loop;
static struct err failure;
static int ready_fd = -1;

static void tell_parent(const char *text) {
    if (ready_fd >= 0) (void)dprintf(ready_fd, "%s\n", text);
    drop_fd(&ready_fd);
}

void daemon_ready(void) {
    static bool told;
    if (!told) log_info("ready");
    told = true;
    tell_parent("ready");
}

void daemon_fail(const struct err *err) {
    if (!failure.reason) failure = *err;
    loop_stop(main_loop);
}

static void prepare_process(void) {
    uint64_t fd;
    const char *text = getenv("BOTHY_READY_FD");
    if (text && text_parse_u64(text, &fd) && fcntl((int)fd, F_SETFD, FD_CLOEXEC) == 0) ready_fd = (int)fd;
    (void)unsetenv("BOTHY_READY_FD");
    (void)signal(SIGPIPE, SIG_IGN);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0) return;
    files.rlim_cur = files.rlim_max;
    (void)setrlimit(RLIMIT_NOFILE, &files);
}

static void on_signal(void *loop) { loop_stop(loop); }

static void run(const struct daemon *daemon, const void *settings) {
    if (!(main_loop = loop_new(&failure))) return;
    struct signal_watch *term = signal_watch_new(main_loop, SIGTERM, on_signal, main_loop);
    struct signal_watch *interrupt = signal_watch_new(main_loop, SIGINT, on_signal, main_loop);
    struct err err;
    void *state = daemon->start(main_loop, settings, &err);
    if (state) {
        loop_run(main_loop);
        daemon->stop(state);
    } else {
        daemon_fail(&err);
    }
    signal_watch_free(term);
    signal_watch_free(interrupt);
    loop_free(take_ptr(&main_loop));
}

int daemon_main(const struct daemon *daemon, int argc, char **argv) {
    if (argc == 2 && text_equal(argv[1], "--version")) return printf("bothy-%s %s\n", daemon->name, BOTHY_VERSION) < 0;
    if (argc != 3 || !text_equal(argv[1], "--config")) {
        bool asked = argc == 2 && text_equal(argv[1], "--help");
        (void)fprintf(asked ? stdout : stderr, "usage: bothy-%s --config FILE\n\n%s\n", daemon->name, daemon->summary);
        return asked ? 0 : 2;
    }
    log_set_program(daemon->name);
    prepare_process();
    scoped(drop_mem) void *settings = mem_alloc(1, daemon->settings_size);
    if (config_load(argv[2], daemon->keys, settings, &failure) == 0) run(daemon, settings);
    config_free(daemon->keys, settings);
    if (!failure.reason) return 0;
    log_error("%s", failure.text);
    tell_parent(failure.text);
    return 1;
}
