/* The commands that are clients of a cluster's API. */
#pragma once

#include "tools/cli/frame/command.h"

/* The sections of the help, in its order. Each ends with NULL. */
extern const struct command *const workspace_commands[], *const access_commands[], *const history_commands[],
                                                                                       *const operator_commands[];

extern const struct command run_command, exec_command;
extern const struct command create_command, ls_command, get_command, resize_command, rm_command;
extern const struct command ps_command, logs_command, kill_command;
extern const struct command cp_command;
extern const struct command expose_command, unexpose_command;
extern const struct command project_create_command, project_ls_command, project_rm_command;
extern const struct command principal_create_command, principal_ls_command, principal_update_command,
    principal_rm_command, admin_principal_create_command, admin_principal_ls_command, admin_principal_update_command,
    admin_principal_rm_command;
extern const struct command token_create_command, token_mint_command, token_ls_command, token_revoke_command,
    whoami_command, admin_token_create_command, admin_token_mint_command, admin_token_ls_command,
    admin_token_revoke_command, admin_whoami_command;
extern const struct command events_command, audit_command;
extern const struct command usage_export_command;
extern const struct command tenant_create_command, tenant_get_command, tenant_ls_command, tenant_update_command,
    tenant_suspend_command, tenant_resume_command, tenant_rm_command, quota_command;
extern const struct command node_ls_command;
