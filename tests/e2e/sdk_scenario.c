/* For test_scenario.py. The argument is the folder to upload. */
#include <bothy.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })

static struct bothy_error error;

static const void *need(const void *result) {
    if (!result) errx(1, "%s: %s", error.reason, error.message);
    return result;
}

static void done(const void *result) { bothy_free(need(result)); }

static void run(struct bothy *client, const char *line) {
    const struct bothy_result *result =
        need(bothy_process_run(client, "first", BOTHY_OPTIONS(bothy_command, .shell = line), &error));
    if (result->exit_code) errx(1, "%s: %s", line, result->stderr_data);
    bothy_free(result);
}

/* Usage arrives a second or two after it happened. */
static void print_cost(struct bothy *client) {
    bool has_cost = false;
    for (int i = 0; i < 300 && !has_cost; i++) {
        usleep(100000);
        const struct bothy_cost *cost =
            need(bothy_usage_get_cost(client, BOTHY_OPTIONS(bothy_usage_query, .workspace = "first"), &error));
        has_cost = strtod(cost->amount, NULL) > 0;
        if (has_cost) puts(cost->amount);
        bothy_free(cost);
    }
    if (!has_cost) errx(1, "the workspace has cost nothing");
}

int main(int argc, char **argv) {
    struct bothy *client = bothy_open(NULL, &error);
    need(client);
    const struct bothy_egress_policy *egress = BOTHY_OPTIONS(bothy_egress_policy, .allow = LIST("pypi"));
    done(bothy_workspace_create(client, "first", BOTHY_OPTIONS(bothy_container, .egress = egress), &error));
    done(bothy_file_upload(client, BOTHY_OPTIONS(bothy_copy, .workspace = "first", .local = argv[1], .remote = "."),
                           &error));
    run(client, "sh install");
    run(client, "python -m unittest");
    done(bothy_service_create(client, "first", "app",
                              BOTHY_OPTIONS(bothy_service_spec, .shell = "sh serve", .ready_port = 8000),
                              BOTHY_OPTIONS(bothy_service_options, .wait_ready = true), &error));
    done(bothy_snapshot_create(client, "first", "working", NULL, &error));
    done(bothy_workspace_fork(
        client, "first", BOTHY_OPTIONS(bothy_fork_options, .snapshot = "working", .names = LIST("second")), &error));
    done(bothy_process_wait(client, "second", NULL, BOTHY_OPTIONS(bothy_wait_options, .port = 8000), &error));
    const struct bothy_route *route =
        need(bothy_route_create(client, "second", 8000, BOTHY_OPTIONS(bothy_route_options, .is_public = true), &error));
    puts(route->url);
    bothy_free(route);
    print_cost(client);
    bothy_close(client);
    return 0;
}
