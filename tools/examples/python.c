/* Runs each argument as a Python program, in a fresh sandbox, over one connection.
 *     example-python 'print(6 * 7)' */
#include <bothy.h>
#include <stdio.h>

static int run_python(struct bothy *client, const char *code, struct bothy_error *error) {
    const char *argv[] = { "python", "-c", code, NULL };
    const struct bothy_result *result =
        bothy_sandbox_run(client, NULL, BOTHY_OPTIONS(bothy_command, .argv = argv, .timeout_ms = 30000), error);
    if (!result) return -1;
    printf("%s%sexit status %d\n", result->stdout_data, result->stderr_data, result->exit_code);
    bothy_free(result);
    return 0;
}

int main(int argc, char **argv) {
    struct bothy_error error;
    struct bothy *client = bothy_open(NULL, &error);
    int rc = client ? 0 : -1;
    for (int i = 1; i < argc && rc == 0; i++) rc = run_python(client, argv[i], &error);
    if (rc < 0) fprintf(stderr, "%s: %s\n", error.reason, error.message);
    bothy_close(client);
    return rc < 0;
}
