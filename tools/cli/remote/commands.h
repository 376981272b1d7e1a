/* The commands that are clients of a cluster's API. */
#pragma once

#include "tools/cli/frame/command.h"

/* The sections of the help, in its order. Each ends with NULL. */
extern const struct command *const workspace_commands[];
extern const struct command *const process_commands[];
extern const struct command *const network_commands[];
extern const struct command *const egress_commands[];
extern const struct command *const storage_commands[];
extern const struct command *const build_commands[];
extern const struct command *const task_commands[];
extern const struct command *const access_commands[];
extern const struct command *const history_commands[];
extern const struct command *const billing_commands[];
extern const struct command *const operator_commands[];

extern const struct command run_command, exec_command, shell_command, attach_command;
extern const struct command create_command, ls_command, get_command, update_command, resize_command, fork_command;
extern const struct command start_command, stop_command, sleep_command, save_command, rm_command;
extern const struct command ps_command, logs_command, wait_command, send_command, kill_command;
extern const struct command service_create_command, service_ls_command, service_get_command, service_logs_command,
    service_start_command, service_stop_command, service_restart_command, service_rm_command;
extern const struct command code_run_command, code_create_command, code_ls_command, code_interrupt_command,
    code_rm_command;
extern const struct command browser_open_command, browser_screenshot_command;
extern const struct command cp_command, file_cat_command, file_write_command, file_tar_command, file_untar_command;
extern const struct command file_ls_command, file_stat_command, file_mkdir_command, file_mv_command, file_rm_command;
extern const struct command file_search_command, file_watch_command;
extern const struct command snapshot_command, snapshot_create_command, snapshot_ls_command, snapshot_rm_command,
    snapshot_export_command, snapshot_import_command, restore_command, diff_command;
extern const struct command volume_create_command, volume_ls_command, volume_get_command, volume_attach_command,
    volume_detach_command, volume_rm_command;
extern const struct command expose_command, unexpose_command, routes_command, domain_proof_command, access_log_command;
extern const struct command open_command, share_command, share_create_command, share_ls_command, share_rm_command;
extern const struct command forward_command, ssh_command, ssh_config_command, ssh_proxy_command;
extern const struct command egress_show_command, egress_allow_command, egress_deny_command, egress_add_command,
    egress_rm_command, egress_set_command, egress_log_command, egress_suggest_command, egress_bounds_command,
    egress_bound_command, admin_egress_bound_command;
extern const struct command secret_set_command, secret_rotate_command, secret_ls_command, secret_rm_command;
extern const struct command project_create_command, project_ls_command, project_rm_command;
extern const struct command principal_create_command, principal_ls_command, principal_update_command,
    principal_rm_command, admin_principal_create_command, admin_principal_ls_command, admin_principal_update_command,
    admin_principal_rm_command;
extern const struct command token_create_command, token_mint_command, token_ls_command, token_revoke_command,
    whoami_command, admin_token_create_command, admin_token_mint_command, admin_token_ls_command,
    admin_token_revoke_command, admin_whoami_command;
extern const struct command events_command, audit_command;
extern const struct command budget_set_command, budget_ls_command, budget_rm_command, usage_export_command,
    billing_cost_command, billing_compare_command, billing_close_command, billing_verify_command,
    billing_summary_command, invoice_ls_command, invoice_get_command, invoice_credit_command, plan_add_command,
    plan_ls_command, plan_get_command, account_get_command, account_update_command, account_assign_command,
    account_credit_command, billing_stripe_command;
extern const struct command tenant_create_command, tenant_get_command, tenant_ls_command, tenant_update_command,
    tenant_suspend_command, tenant_resume_command, tenant_rm_command, quota_command;
extern const struct command node_ls_command, node_get_command, node_invite_command, node_update_command,
    node_cordon_command, node_uncordon_command, node_drain_command, node_rotate_command, node_revoke_command,
    node_rm_command;
extern const struct command explain_command, backup_command, admin_restore_command, collect_command;
extern const struct command webhook_create_command, webhook_ls_command, webhook_rm_command,
    admin_webhook_create_command, admin_webhook_ls_command, admin_webhook_rm_command;
extern const struct command image_pull_command, image_import_command, image_capture_command, image_build_command,
    image_ls_command, image_get_command, image_tag_command, image_rm_command, build_command, build_create_command,
    build_ls_command, build_get_command, build_logs_command, build_cancel_command, build_retry_command,
    build_verify_command, build_provenance_command, build_download_command, build_rm_command, trigger_create_command,
    trigger_ls_command, trigger_rm_command, deploy_command, rollback_command, release_create_command,
    release_approve_command, release_cancel_command, release_ls_command, release_get_command, environment_set_command,
    environment_ls_command, environment_get_command, environment_rm_command;
extern const struct command api_command, mcp_command;
extern const struct command task_start_command, task_ls_command, task_get_command, task_token_command,
    task_note_command, task_report_tokens_command, task_finish_command, task_stop_command, task_diff_command,
    task_trace_command, task_review_command, task_open_command, task_links_command, task_unlink_command,
    task_comments_command, task_comment_command, task_resolve_command, task_waive_command, task_accept_command,
    task_revise_command, task_rollback_command, task_compare_command, task_rm_command;
extern const struct command console_command, admin_console_command;
