#include "tests/unit/nodelet/init/file/scratch.h"

#include "common/base/buf.h"
#include "common/base/mem.h"

#include <stdio.h>
#include <sys/stat.h>

int scratch_enter(void **state) {
    (void)umask(022);
    char *path = *state = mem_strdup("/tmp/bothy-file-test-XXXXXX");
    return mkdtemp(path) ? chdir(path) : -1;
}

int scratch_leave(void **state) {
    scoped(drop_mem) char *path = *state, *script = mem_printf("rm -rf %s", path);
    if (chdir("/") < 0) return -1;
    (void)sh(script);
    return 0;
}

const char *sh(const char *script) {
    static char output[64 * KIB];
    scoped(drop_mem) char *strict = mem_printf("set -e; %s", script);
    FILE *pipe = popen(strict, "r"); /* NOLINT(cert-env33-c) */
    assert_non_null(pipe);
    output[fread(output, 1, sizeof output - 1, pipe)] = '\0';
    if (pclose(pipe) != 0) fail_msg("%s: %s", script, output);
    return output;
}
