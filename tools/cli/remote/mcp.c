/* `bothy mcp`. */
#include "common/base/fs.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/session.h"

#include <errno.h>

static int serve(struct session *session, const struct args *args) {
    scoped(drop_mem) char *directory = fs_program_dir(session->err);
    if (!directory) return -1;
    scoped(drop_mem) char *program = mem_printf("%s/bothy-mcp", directory);
    if (!args_flag(args, "tenant") || setenv("BOTHY_TENANT", args_value(args, "tenant", ""), 1) == 0)
        execl(program, program, NULL);
    return err_set(session->err, ERR_INTERNAL, errno, "cannot run %s", program);
}

const struct command mcp_command = {
    .name = "mcp",
    .summary = "serve the Model Context Protocol on stdin and stdout",
    .details = "For an agent's settings: {\"command\": \"bothy\", \"args\": [\"mcp\"]}\n\n"
               "The agent gets the tools that the token may use. The cluster serves the same at /mcp.\n",
    .call = serve,
    .audience = FOR_A_TENANT,
};
