#include "tools/cli/remote/opener.h"

#include "common/base/mem.h"
#include "tools/cli/frame/output.h"

#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

/* An opener that has no browser fails at once. One that has started a browser may last as long as that does. */
#define OPENER_WAIT_MS 1000
#define OPENER_LOOK_MS 10

static bool start_browser(const char *url) {
    const char *chosen = getenv("BROWSER") ?: "";
    scoped(drop_mem) char *program = chosen[0] ? mem_copy(chosen, strcspn(chosen, ":")) : mem_strdup("xdg-open");
    posix_spawn_file_actions_t actions;
    (void)posix_spawn_file_actions_init(&actions);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        (void)posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    pid_t pid;
    int status = posix_spawnp(&pid, program, &actions, NULL, (char *[]){ program, (char *)url, NULL }, environ);
    (void)posix_spawn_file_actions_destroy(&actions);
    for (int ms = 0; status == 0 && ms < OPENER_WAIT_MS && waitpid(pid, &status, WNOHANG) == 0; ms += OPENER_LOOK_MS)
        usleep(OPENER_LOOK_MS * 1000);
    return status == 0;
}

void opener_open(const char *url) {
    (void)fflush(stdout);
    if (!start_browser(url)) output_note("bothy: no browser could be started; open that link in one, or set BROWSER");
}
