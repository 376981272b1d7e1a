/* A real bothy-init, in PID and mount namespaces of the test's own, and a client for it.
 * Its root is a small tmpfs with this machine's /usr, read-only, and the users root and `user`. Needs root. */
#pragma once

#include "proto/wire/frame.h"
#include "tests/unit/unit.h"

#define RIG_DISK_BYTES (16 * MIB)

int rig_start(void **state);
int rig_stop(void **state);
void rig_restart(void); /* Kills init and starts another, with the same spool and a new root. */
int rig_spool_fd(void);
#define rig_test(test) cmocka_unit_test_setup_teardown(test, rig_start, rig_stop)
#define RIG_GROUP(tests) (geteuid() == 0 ? cmocka_run_group_tests(tests, NULL, NULL) : rig_refuse())
int rig_refuse(void);

struct client {
    int fd;
    const struct method *method;
    struct buf in;
};

struct client client_connect(void);
struct client client_open(enum method_id method, const Bothy__Internal__V1__CallHeader *header); /* Or NULL. */
void client_send(struct client *client, const void *message);
void client_finish(struct client *client);
/* The next response, for message_free, or NULL at the CLOSE, with *err filled or zeroed. */
void *client_next(struct client *client, struct err *err);
void client_cancel(struct client *client); /* Closes too. To close without it is a break. */
void client_close(struct client *client);

struct outcome {
    struct err err;
    uint32_t pid;
    struct buf stdout_bytes, stderr_bytes;
    int exit_code, signal;
    char interruption[32];
};

/* The request borrows argv, which ends in NULL. */
Bothy__V1__ProcessServiceExecRequest exec_request(const char *user, char **argv);
#define SHELL(script) ((char *[]){ "sh", "-c", (char *)(script), NULL })
/* These results last until the next. */
struct outcome *exec_collect(struct client *client); /* Reads to the CLOSE, and closes. */
struct outcome *exec_run(const Bothy__V1__ProcessServiceExecRequest *request);
const char *shell_as(const char *user, const char *script); /* Its stdout. It must succeed. */
#define shell(script) shell_as("user", script)
/* Repeats the script, as root, until it succeeds. */
void shell_until(const char *script);
