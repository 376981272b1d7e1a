#include "tools/cli/remote/program.h"

#include "tools/cli/remote/terminal.h"

#include <inttypes.h>

static int warn_of_dropped(void *context, unsigned stream, uint64_t dropped_bytes) {
    output_note("bothy: %s of its %s is no longer kept here (%" PRIu64
                " bytes); --keep-output and --keep-log set how much is",
                text_size(dropped_bytes).text, stream == BOTHY_STDOUT ? "stdout" : "stderr", dropped_bytes);
    if (terminal_is_raw()) (void)fputc('\r', stderr);
    return 0;
}

struct bothy_streams program_streams(const struct session *session, bool with_stdin) {
    return (struct bothy_streams){
        .size = sizeof(struct bothy_streams),
        .use_fds = (with_stdin ? BOTHY_STDIN : 0) | (session->json ? 0 : BOTHY_STDOUT | BOTHY_STDERR),
        .stdin_fd = STDIN_FILENO,
        .stdout_fd = STDOUT_FILENO,
        .stderr_fd = STDERR_FILENO,
        .on_dropped = session->json ? NULL : warn_of_dropped,
    };
}

int program_status(const struct bothy_result *result) {
    /* Only a byte reaches the shell, and 256 must not pass for success. */
    if (result->exit_code < 0 || result->exit_code > UINT8_MAX) return UINT8_MAX;
    return result->exit_code == 0 && result->missing_outputs[0] ? EXIT_BOTHY_FAILED : result->exit_code;
}

static void warn_of_ending(const void *item) {
    const struct bothy_result *result = item;
    warn_of_interruption(result);
    for (const char *const *path = result->missing_outputs; *path; path++)
        output_note("bothy: the command made no output %s; check that path, which starts in its directory", *path);
}

int program_report(struct session *session, const struct bothy_result *result) {
    return !result || session_show(session, result, warn_of_ending) < 0 ? -1 : program_status(result);
}

int program_read_options(const struct args *args, struct bothy_read_options *ret_options, struct err *err) {
    *ret_options = (struct bothy_read_options){ .size = sizeof *ret_options, .follow = args_flag(args, "follow") };
    if (offset_from_args(args, "stdout-offset", &ret_options->stdout_offset_bytes, err) < 0) return -1;
    return offset_from_args(args, "stderr-offset", &ret_options->stderr_offset_bytes, err);
}

static void print_output(const void *item) {
    const struct bothy_output *output = item;
    if (output->exited) warn_of_interruption(output->exited);
    if (output->dropped_bytes) warn_of_dropped(NULL, output->stream, output->dropped_bytes);
    (void)fwrite(output->data, 1, output->size, output->stream == BOTHY_STDOUT ? stdout : stderr);
}

int program_print_output(void *context, const struct bothy_output *output) {
    return session_item(context, output, print_output);
}
