/* The keys in Redis that the scheduler writes and billing reads. */
#pragma once

/* A hash: each node's name, to the public keys by which it gets in, with spaces between. */
#define KEY_CLUSTER_NODES "cluster:nodes"
/* A hash for each node: "ID/GENERATION" of each copy that was replaced, to the second at which its bill ends. */
#define KEY_CLUSTER_FENCES "cluster:fences:%s"
#define FENCES_LIFETIME_S (45 * 86400)
/* The run id of the last Redis server that the scheduler brought up to date. Another may lack a fence. */
#define KEY_CLUSTER_CHECKED "cluster:checked"
/* The key of proto/seal.h. */
#define KEY_CLUSTER_SEAL "cluster:seal"
/* A hash: each task's "TENANT/ID", to its project and its workspace's id with a space between. */
#define KEY_CLUSTER_TASKS "cluster:tasks"

/* ---- And those that billing writes, and the scheduler reads, and removes with their task. ---- */

/* A hash, for a tenant and a task. Each field but the currency is a sum: of one of TaskSpend's numbers, by its name; of
 * measured tokens; or of what a meter has cost, in billionths. */
#define KEY_TASK_TOTALS "billing:task:%s:%s"
#define TOTAL_CURRENCY "currency"
#define TOTAL_TOKENS "tokens:" /* and a field of ModelTokens */
#define TOTAL_COST "cost:"     /* and a meter's name */
/* A sorted set for each tenant, whose members start with their task's id and a colon: see billing/trace/store.h. */
#define KEY_TRACES "billing:traces:%s"
