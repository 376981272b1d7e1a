/* What the commands that begin a build have in common: its source, and following it to its end. */
#pragma once

#include "tools/cli/remote/container.h"
#include "tools/cli/remote/session.h"

#include <stdio.h>

#define EXIT_BUILD_FAILED 1

/* clang-format off */
#define GIT_OPTIONS \
    { "git-secret", "SECRET", "the secret that opens the repository", 0 }, \
    { "dir", "PATH", "use only this directory of the source", 0 }
#define SOURCE_OPTIONS \
    { "ref", "REF", "the repository's branch, tag or commit (default its HEAD)", 0 }, \
    GIT_OPTIONS, \
    { "workspace", "NAME", "instead of SOURCE: a workspace's files", 'w' }, \
    { "snapshot", "SNAP", "as they were in this snapshot (default as they are now)", 0 }
#define NO_WAIT_OPTION { "no-wait", NULL, "print its id at once, and leave it to go on", 0 }
#define NO_CACHE_OPTION { "no-cache", NULL, "run every step, whatever has run before", 0 }
#define BUILD_TIMEOUT_OPTION { "timeout", "TIME", "fail if the whole build takes longer (default 2h)", 0 }
#define FOLLOW_OPTIONS NO_WAIT_OPTION, { "quiet", NULL, "show neither its steps nor their logs", 'q' }
/* clang-format on */
#define SOURCE_WORD .words = "[SOURCE]", .words_max = 1
#define SOURCE_HELP \
    "SOURCE is a directory (default this one), or the URL of a git repository. A directory is sent without\n" \
    ".git, or what its .bothyignore lists.\n"
#define FOLLOW_HELP "The logs go to stderr. The status is 1 if it fails. Ctrl-C leaves it running.\n"

const char *local_source(const struct args *args); /* The directory, or NULL if the source is elsewhere. */
/* From SOURCE_WORD and SOURCE_OPTIONS. Uploads a directory, for which `dockerfile` is as in bothy_blob_pack. */
int source_from_args(struct session *session, const struct args *args, const char *dockerfile,
                     struct bothy_build_source *ret_source);

/* Writes its logs to that stream, each line after its step's name, and returns it as it has ended; or NULL. */
const struct bothy_build *follow_logs(struct session *session, const char *build, FILE *stream, const char *only_step,
                                      bool until_now);
/* The same as FOLLOW_OPTIONS say, and says why if it has not succeeded. */
const struct bothy_build *follow_build(struct session *session, const struct args *args,
                                       const struct bothy_build *build);
/* Ends a command that has begun that build, or has failed to. `print` is for one that has succeeded. */
int follow_and_show(struct session *session, const struct args *args, const struct bothy_build *build,
                    void (*print)(const void *build));
int build_status(const struct bothy_build *build);
const char *step_state(const struct bothy_step *step);         /* Its own, or "cached". */
struct short_text took_text(int64_t start_us, int64_t end_us); /* "-" unless both are known. */
