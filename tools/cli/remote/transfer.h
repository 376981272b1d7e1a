/* What the commands that move content have in common: where it comes from or goes, and a line of progress. */
#pragma once

#include "tools/cli/remote/session.h"

/* clang-format off */
#define INPUT_OPTION { "input", "FILE", "read this local file (default stdin)", 'i' }
#define OUTPUT_OPTION { "output", "FILE", "write this local file, whole or not at all (default stdout)", 'o' }
/* clang-format on */

struct bothy_source transfer_source(const struct args *args);
struct bothy_sink transfer_sink(const struct args *args);
/* The same for an archive, which is not for a terminal. Each then calls transfer_begin. */
int transfer_archive_in(struct session *session, const struct args *args, struct bothy_source *ret_source);
int transfer_archive_out(struct session *session, const struct args *args, struct bothy_sink *ret_sink);

/* Shows the progress of the next call, if stderr is a terminal. */
void transfer_begin(struct session *session);
/* The same for a sandbox's inputs and outputs. The line could cover the command's last, so only a slow one shows it. */
void transfer_begin_around_command(struct session *session);
void transfer_clear(void); /* Takes that line away, if there is one. */
/* transfer_clear, then session_show. */
int transfer_end(struct session *session, const void *result, void (*print)(const void *result));

/* "1.5 GiB of 2 GiB (75%), 300 MiB/s". `total_bytes` is 0 if it is unknown. Pure. The caller frees it. */
char *transfer_progress_text(uint64_t done_bytes, uint64_t total_bytes, uint64_t elapsed_ms);
