#include "tools/cli/remote/commands.h"

/* clang-format off */
const struct command *const workspace_commands[] = {
    &run_command, &create_command, &exec_command, &cp_command, &ls_command, &get_command, &resize_command, &rm_command,
    &ps_command, &logs_command, &kill_command, &expose_command, &unexpose_command,
    NULL,
};

const struct command *const access_commands[] = {
    &whoami_command, &quota_command,
    &project_create_command, &project_ls_command, &project_rm_command,
    &principal_create_command, &principal_ls_command, &principal_update_command, &principal_rm_command,
    &token_create_command, &token_mint_command, &token_ls_command, &token_revoke_command,
    NULL,
};

const struct command *const history_commands[] = { &events_command, &audit_command, &usage_export_command, NULL };

const struct command *const operator_commands[] = {
    &tenant_create_command, &tenant_get_command, &tenant_ls_command, &tenant_update_command, &tenant_suspend_command,
    &tenant_resume_command, &tenant_rm_command,
    &admin_principal_create_command, &admin_principal_ls_command, &admin_principal_update_command,
    &admin_principal_rm_command,
    &admin_token_create_command, &admin_token_mint_command, &admin_token_ls_command, &admin_token_revoke_command,
    &node_ls_command, &admin_whoami_command,
    NULL,
};
/* clang-format on */
