#include "common/base/log.h"
#include "common/base/text.h"
#include "nodelet/container/check.h"
#include "nodelet/node.h"

#include <signal.h>
#include <stdio.h>

static void print_check(void *ctx, const char *name, const struct err *problem) {
    printf("%s\t%s\t%s\n", problem ? "fail" : "ok", name, problem ? problem->text : "works");
}

static int halt(const char *config_file) {
    struct err err;
    (void)signal(SIGPIPE, SIG_IGN);
    struct node_settings *settings = daemon_load(&node_daemon, config_file, &err);
    int rc = settings ? node_halt(settings, &err) : -1;
    daemon_unload(settings);
    if (rc < 0) log_error("%s", err.text);
    return rc < 0;
}

int main(int argc, char **argv) {
    if (argc == 2 && text_equal(argv[1], "--check")) return check_machine(print_check, NULL) > 0;
    if (argc == 4 && text_equal(argv[1], "--halt") && text_equal(argv[2], "--config")) return halt(argv[3]);
    return daemon_main(&node_daemon, argc, argv);
}
