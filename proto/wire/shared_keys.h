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
