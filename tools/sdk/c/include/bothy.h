/* libbothy: the C client of a bothy cluster. docs/sdk-c.md is its manual.
 *
 * Calls block. One that fails returns -1 or NULL and fills *error, which may be NULL. None raises SIGPIPE.
 * Options are structs that start with their own size, so that they can gain fields: make them with BOTHY_OPTIONS. A
 * field left at zero takes its default, and the library keeps no pointer that it is given.
 * Results are made by the library, and gain fields at their end: read them through the pointer, then bothy_free them.
 * Their strings are never NULL. Lists of strings or mounts, in both directions, end with NULL.
 * Threads: one call at a time on each client; different clients are independent. Do not use a client across fork. */
#ifndef BOTHY_H
#define BOTHY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* BOTHY_OPTIONS(bothy_command, .argv = argv) is a pointer to such a struct, valid to the end of the block. */
#define BOTHY_OPTIONS(type, ...) (&(struct type){ .size = sizeof(struct type), __VA_ARGS__ })

const char *bothy_version(void); /* "0.1.0" */

/* ---- Errors and results ---- */

struct bothy_error {
    int code;                /* gRPC's status code: 5 is NOT_FOUND. */
    char reason[60];         /* Stable, for programs: "IMAGE_NOT_FOUND". */
    char message[512];       /* For people: one printable line that names the cause and the remedy. */
    uint64_t retry_after_ms; /* When the same call may succeed, as after RATE_LIMITED. 0 if the cluster did not say. */
};

void bothy_free(const void *result); /* For whatever a call returned, but not for its parts. Accepts NULL. */
/* The API's response that a call's result was made from, as one line of JSON. It lasts as long as the result. */
const char *bothy_json(const void *result);

/* ---- Clients ---- */

/* Each string comes from here, else from its variable, else from the saved profile. The profile's tokens and CA are
 * used only with the profile's own URL. */
struct bothy_settings {
    size_t size;
    const char *url;         /* BOTHY_URL: "https://HOST[:PORT]" */
    const char *token;       /* BOTHY_TOKEN */
    const char *admin_token; /* BOTHY_ADMIN_TOKEN: an operator's key. */
    const char *ca_file;     /* BOTHY_CA: PEM. Default the system's authorities. */
    uint64_t timeout_ms;     /* The longest wait for an answer, beyond a command's own time. Default 2 minutes. */
    const char *tenant;      /* As for bothy_act_for. BOTHY_TENANT, unless `token` is given here; never the profile. */
};

struct bothy;
/* `settings` may be NULL. The first call connects; the connection is kept, and made again when it has been lost. */
struct bothy *bothy_open(const struct bothy_settings *settings, struct bothy_error *error);
void bothy_close(struct bothy *client); /* Accepts NULL. */
/* Its `url`, `token` and `ca_file`, wherever they came from. It lasts as long as the client. */
const struct bothy_settings *bothy_get_settings(const struct bothy *client);
/* The calls that follow are for this tenant, and send `admin_token`, or `token` if there is none. NULL undoes it. */
void bothy_act_for(struct bothy *client, const char *tenant);
/* The calls that follow send `admin_token` and name no tenant. Workspaces, projects, tokens, events, usage and the
 * audit log are then listed across tenants, and principals are the operator's own. bothy_act_for undoes it. */
void bothy_act_as_operator(struct bothy *client);
/* The calls that follow send this in place of `token`, on the same connection. It undoes the two above. */
void bothy_use_token(struct bothy *client, const char *token);
/* Fails the call in progress, or else the next, with CANCELED. Safe in a signal handler, a callback or any thread. */
void bothy_cancel(struct bothy *client);
/* The transfers that follow call this as their content moves; NULL undoes it. `total_bytes` is 0 if it is not known.
 * For bothy_sandbox_exec it counts the inputs, up to a call with the two equal, and later the outputs from 0. It must
 * make no call on the client. */
typedef void bothy_progress_fn(void *context, uint64_t done_bytes, uint64_t total_bytes);
void bothy_set_progress(struct bothy *client, bothy_progress_fn *on_progress, void *context);
/* Sends the key with the next call only. Repeating a call with the same key does not repeat its effect. */
void bothy_set_idempotency_key(struct bothy *client, const char *key);
/* Any unary method, such as "WorkspaceService/Get", with request and response in JSON. bothy_free the response. */
const char *bothy_call_json(struct bothy *client, const char *method, const char *request, struct bothy_error *error);
/* Takes one response, which lasts until it returns: 0, or anything else to cancel the call. */
typedef int bothy_json_fn(void *context, const char *response);
/* Any method at all. It sends the requests, of which NULL is one that is empty, and does not resume after a break. */
int bothy_stream_json(struct bothy *client, const char *method, const char *const *requests, bothy_json_fn *on_response,
                      void *context, struct bothy_error *error);

/* A NULL path is $XDG_CONFIG_HOME/bothy/profile.json, or ~/.config/bothy/profile.json. */
/* Saves the four strings, for the owner's eyes only, and makes missing directories. */
int bothy_profile_save(const char *path, const struct bothy_settings *settings, struct bothy_error *error);
/* Fails with FILE_NOT_FOUND if there is none. bothy_free the result. */
const struct bothy_settings *bothy_profile_load(const char *path, struct bothy_error *error);

/* ---- Workspaces ---- */

/* Turns a step of an idle policy off. */
#define BOTHY_NEVER UINT64_MAX

/* What happens to a workspace that nobody uses. Each time counts from its last activity. */
struct bothy_idle_policy {
    size_t size;
    uint64_t sleep_after_ms;  /* Default 15 minutes. */
    uint64_t stop_after_ms;   /* Default 24 hours, or never if it never sleeps. */
    uint64_t expire_after_ms; /* Then it is deleted. Default never. */
};

/* One step that is taken at a set time, however busy the workspace is. */
struct bothy_time_limit {
    size_t size;
    uint64_t after_ms; /* From now. BOTHY_NEVER, like 0, is no limit. */
    const char *step;  /* "expire" (the default), which deletes it; "stop" or "sleep" */
};

/* Which of a workspace's snapshots are deleted by themselves. Zero is no limit. */
struct bothy_retention {
    size_t size;
    uint64_t max_age_ms;
    uint32_t max_count;
};

/* A volume or a cache, and where a workspace or sandbox sees it. */
struct bothy_mount {
    size_t size;
    const char *path;           /* Absolute. */
    const char *volume, *cache; /* One of the two. A cache is made if it is new. */
    bool read_only;
};

/* What a workspace or sandbox may reach. docs/egress.md has the rules. */
struct bothy_egress_policy {
    size_t size;
    const char *const *allow, *const *deny; /* "pypi", "*.example.com", "db.example.com:5432", "203.0.113.0/24" */
    const char *const *secrets;             /* Names of its project's. Their hosts are allowed too. */
    const char *const *identity_hosts;      /* These get its signed identity, and are allowed too. */
    uint64_t bytes_per_second;              /* In each direction. */
    uint32_t connections;                   /* Open at once. Default 512. */
};

/* Where a workspace or sandbox may run. */
struct bothy_scheduling {
    size_t size;
    const char *const *node_labels; /* "KEY=VALUE": only on a node that has them all. */
    const char *spread;             /* A project's workspaces that have the same go to different nodes. */
    const char *on_node_loss;       /* "restart" (the default) or "wait" */
    uint64_t queue_timeout_ms;      /* While the cluster is full. Default a minute; BOTHY_NEVER does not wait. */
};

/* How a workspace or volume stands in the store, which is what outlasts its node. */
struct bothy_storage {
    int64_t time_us;     /* The store has all that was written before this; 0 if it has nothing yet. */
    uint64_t behind_ms;  /* Losing the node would lose the writes of at most this long. */
    uint64_t sent_bytes; /* The last time that it had changed. */
    const char *error;   /* Why the last try failed, or "". */
    bool store_only;     /* Its files are fetched when they are next needed. */
};

/* What a new workspace or sandbox is made of. */
struct bothy_container {
    size_t size;
    const char *image, *project;
    uint32_t cpu_millicores, processes;
    uint64_t memory_bytes, disk_bytes;
    const char *const *env, *const *labels; /* "KEY=VALUE" */
    uint64_t shm_bytes;                     /* The size of /dev/shm. Default half of the memory. */
    uint64_t output_bytes;                  /* How much of its started commands' output is kept. */
    const struct bothy_mount *const *mounts;
    const struct bothy_idle_policy *idle; /* These two are not for a sandbox. */
    const struct bothy_retention *retention;
    const struct bothy_egress_policy *egress; /* Default no network. */
    const char *const *remove_labels;         /* Only for bothy_workspace_update: their keys. */
    const struct bothy_scheduling *scheduling;
    const struct bothy_time_limit *time_limit; /* Not for a sandbox. */
};

/* How a workspace stands against its idle policy. */
struct bothy_activity {
    int64_t time_us;            /* When it was last active. */
    const char *cause, *detail; /* "STARTED", "COMMAND", "CALL", "HTTP_REQUEST" or "CPU", and a few words. */
    const char *next_step;      /* "sleep", "stop", "expire" or "unknown"; "" if nothing is due. */
    int64_t deadline_time_us;   /* When, if nothing else happens; or 0. */
    bool in_flight;             /* The activity goes on, so nothing is due. */
};

struct bothy_workspace {
    const char *id, *name, *tenant, *project, *node, *image, *image_digest;
    const char *state; /* "starting", "running", "asleep", "stopped", "lost", "failed" or "unknown" */
    const char *state_reason, *state_message;
    uint32_t cpu_millicores, processes;
    uint64_t memory_bytes, disk_bytes;
    const char *const *env, *const *labels; /* "KEY=VALUE" */
    int64_t create_time_us;                 /* Since 1970, UTC. */
    bool created;                           /* By this call, rather than found. */
    uint64_t shm_bytes, output_bytes;
    const struct bothy_idle_policy *idle;
    const struct bothy_activity *activity; /* NULL while its node is away. */
    const struct bothy_retention *retention;
    const struct bothy_mount *const *mounts;
    const char *origin_workspace_id, *origin_snapshot; /* What it is a fork of. */
    const struct bothy_egress_policy *egress;
    const struct bothy_scheduling *scheduling;
    const struct bothy_storage *storage; /* NULL until its disk is made. */
    uint32_t generation;                 /* 1 until it first moves to another node. */
    const char *release;                 /* If it is a replica of one. */
    int64_t limit_time_us;               /* Of its time limit, or 0. */
    const char *limit_step;
    const char *task; /* The id of the one that is running in it. */
};

/* A list holds all of the API's pages. */
struct bothy_workspace_list {
    size_t count;
    const struct bothy_workspace *const *items;
};

struct bothy_workspace_filter {
    size_t size;
    const char *project;
};

struct bothy_stop_options {
    size_t size;
    uint64_t grace_period_ms; /* From SIGTERM to SIGKILL. Default 5 seconds. */
    bool stay_stopped;        /* Only bothy_workspace_start starts it again. */
};

struct bothy_fork_options {
    size_t size;
    const char *snapshot;                   /* Default the disk as it is now. */
    const char *const *names;               /* One fork for each. */
    const char *const *env, *const *labels; /* "KEY=VALUE", added to the origin's. */
    uint32_t count;                         /* Instead of `names`: so many, each named by its id. Default 1. */
    const struct bothy_time_limit *time_limit;
};

/* `name`, `container`, `filter` and `options` may be NULL. `workspace` is a name or an id, here and below. */
const struct bothy_workspace *bothy_workspace_create(struct bothy *client, const char *name,
                                                     const struct bothy_container *container,
                                                     struct bothy_error *error);
const struct bothy_workspace *bothy_workspace_get(struct bothy *client, const char *workspace,
                                                  struct bothy_error *error);
/* Changes the limits and idle times that are set in `changes`, replaces the retention and the scheduling if those are,
 * and adds or replaces its labels. Its image, project, env and mounts must be NULL. */
const struct bothy_workspace *bothy_workspace_update(struct bothy *client, const char *workspace,
                                                     const struct bothy_container *changes, struct bothy_error *error);
const struct bothy_workspace_list *
bothy_workspace_list(struct bothy *client, const struct bothy_workspace_filter *filter, struct bothy_error *error);
const struct bothy_workspace *bothy_workspace_start(struct bothy *client, const char *workspace,
                                                    struct bothy_error *error);
/* Ends its processes and keeps its disk. */
const struct bothy_workspace *bothy_workspace_stop(struct bothy *client, const char *workspace,
                                                   const struct bothy_stop_options *options, struct bothy_error *error);
/* Freezes it until something wakes it. */
const struct bothy_workspace *bothy_workspace_sleep(struct bothy *client, const char *workspace,
                                                    struct bothy_error *error);
/* Returns once the store has all that was written to its disk and its volumes. */
const struct bothy_workspace *bothy_workspace_save(struct bothy *client, const char *workspace,
                                                   struct bothy_error *error);
/* New workspaces, each with a copy of its disk at the same moment: all of them, or none. */
const struct bothy_workspace_list *bothy_workspace_fork(struct bothy *client, const char *workspace,
                                                        const struct bothy_fork_options *options,
                                                        struct bothy_error *error);
int bothy_workspace_delete(struct bothy *client, const char *workspace, struct bothy_error *error);

/* ---- Projects ---- */

struct bothy_project {
    const char *name, *tenant;
    int64_t create_time_us;
    bool created; /* By this call, rather than found. */
};

struct bothy_project_list {
    size_t count;
    const struct bothy_project *const *items;
};

const struct bothy_project *bothy_project_create(struct bothy *client, const char *name, struct bothy_error *error);
const struct bothy_project_list *bothy_project_list(struct bothy *client, struct bothy_error *error);
/* It must hold no workspace. Tokens that are limited to it are revoked. */
int bothy_project_delete(struct bothy *client, const char *name, struct bothy_error *error);

/* ---- Commands ---- */

/* A pseudo-terminal. All the output of a command that has one comes as stdout. */
struct bothy_terminal {
    size_t size;
    uint32_t columns, rows; /* Default 80 and 24. */
};

/* Arguments, environment values and paths may hold any bytes. */
struct bothy_command {
    size_t size;
    const char *const *argv;
    const char *const *env; /* "KEY=VALUE" */
    const char *cwd, *user;
    uint64_t timeout_ms;
    const void *stdin_data;
    size_t stdin_size;
    uint64_t cpu_time_limit_ms; /* For the command and its descendants together. */
    uint64_t grace_period_ms;   /* From SIGTERM to SIGKILL, at either time limit. Default 2 seconds. */
    const char *shell;          /* Instead of `argv`: a command line for bash, or for sh where there is no bash. */
    const struct bothy_terminal *terminal; /* Default pipes. */
    /* For bothy_process_exec: how long the command outlasts a lost connection, or the caller's death. Default not at
     * all; a break inside the cluster always leaves it a minute. */
    uint64_t resume_window_ms;
    bool open_stdin; /* For bothy_process_start: keep its stdin open, for bothy_process_write and _attach. */
};

/* It lands at exactly the destination; or under its own name inside it, if that is NULL or alone ends in "/" or ".". */
struct bothy_transfer {
    const char *local, *remote; /* A file or directory here, and its path in the sandbox. */
};

struct bothy_sandbox {
    size_t size;
    const struct bothy_container *container;
    const struct bothy_transfer *inputs; /* Read-only in the sandbox. */
    size_t input_count;
    const struct bothy_transfer *outputs; /* Nothing is written but each `local` and what lies beneath it. */
    size_t output_count;
    bool writable_inputs; /* They are ordinary files of the command's user. */
};

enum { BOTHY_STDIN = 1, BOTHY_STDOUT = 2, BOTHY_STDERR = 4 };

/* Takes bytes as they arrive. Returns 0, or anything else to cancel the call. It must make no call on the client. */
typedef int bothy_write_fn(void *context, const void *data, size_t size);

/* Says that the next so many bytes of BOTHY_STDOUT or BOTHY_STDERR are no longer kept. As bothy_write_fn. */
typedef int bothy_dropped_fn(void *context, unsigned stream, uint64_t dropped_bytes);

/* Says that a command in a workspace has started, so that another client can act on it. As bothy_write_fn. */
typedef int bothy_started_fn(void *context, const char *process_id, uint32_t pid);

/* Each output goes to its descriptor, else to its callback, else into the result. Stdin is the command's `stdin_data`,
 * then the descriptor's bytes. Descriptors may be of any kind, and are neither closed nor made non-blocking. */
struct bothy_streams {
    size_t size;
    unsigned use_fds; /* Which of the three count: BOTHY_STDOUT | BOTHY_STDERR */
    int stdin_fd, stdout_fd, stderr_fd;
    bothy_write_fn *on_stdout, *on_stderr;
    void *context;
    bothy_dropped_fn *on_dropped;
    bothy_started_fn *on_started;
};

/* A name or a connection that the gateway refused, or could not reach. */
struct bothy_denial {
    const char *host;
    const char *reason, *message; /* As in a bothy_egress_decision. */
    const char *rule, *remedy;    /* The rule that would allow it and the command that adds that, or "". */
    uint32_t port;                /* 0 if the name was refused when it was looked up. */
};

/* A command that has ended. One that cannot start, or whose stream breaks, gives an error instead. */
struct bothy_result {
    int exit_code;            /* 124 at either time limit; 128 plus the number of any other signal that ended it. */
    int signal;               /* That signal, or 0. */
    const char *interruption; /* The limit that it met, such as "OUT_OF_MEMORY"; "SIGNALED"; or "". */
    const char *interruption_message;
    const char *stdout_data, *stderr_data; /* The first MiB of each, followed by a NUL. */
    size_t stdout_size, stderr_size;
    uint64_t stdout_dropped_bytes, stderr_dropped_bytes; /* What came after that MiB, or was no longer kept. */
    const char *sandbox_id;                              /* The workspace_id of a sandbox's usage rows. */
    const char *const *missing_outputs;                  /* Each `remote` that the command did not make. */
    uint64_t limit_bytes, peak_bytes, limit_ms, used_ms; /* The interruption's figures, or 0. */
    uint32_t limit_processes;
    const char *process_id; /* From bothy_process_exec and _attach. */
    bool detached;          /* bothy_process_attach met its `detach_key`. The command goes on, and exit_code is -1. */
    const struct bothy_denial *const *denials; /* What its container was denied while it ran. */
    const char *const *hosts;                  /* What a sandbox connected to: "HOST:PORT". */
};

/* *_run is one request, of at most 8 MiB, and one answer. *_exec streams, at any size. `sandbox` and `streams` may be
 * NULL. bothy_process_exec takes a broken stream up again where it broke, in both directions. */
const struct bothy_result *bothy_sandbox_run(struct bothy *client, const struct bothy_sandbox *sandbox,
                                             const struct bothy_command *command, struct bothy_error *error);
const struct bothy_result *bothy_sandbox_exec(struct bothy *client, const struct bothy_sandbox *sandbox,
                                              const struct bothy_command *command, const struct bothy_streams *streams,
                                              struct bothy_error *error);
const struct bothy_result *bothy_process_run(struct bothy *client, const char *workspace,
                                             const struct bothy_command *command, struct bothy_error *error);
const struct bothy_result *bothy_process_exec(struct bothy *client, const char *workspace,
                                              const struct bothy_command *command, const struct bothy_streams *streams,
                                              struct bothy_error *error);
/* For the command of the *_exec or bothy_process_attach in progress, or else the next: a signal for it and its
 * descendants, and its terminal's new size. Both follow the stdin already sent. Safe wherever bothy_cancel is. */
void bothy_stream_signal(struct bothy *client, int signal);
void bothy_stream_resize(struct bothy *client, uint32_t columns, uint32_t rows);

/* ---- Commands that outlive their call ---- */

struct bothy_process {
    const char *id; /* Unlike a pid, it is never used again. */
    uint32_t pid;   /* Inside the workspace. bothy_process_start sets no field after this. */
    const char *const *argv;
    int64_t start_time_us, end_time_us;
    const struct bothy_result *exited;                   /* NULL while it runs. It holds no output. */
    uint64_t stdout_bytes, stderr_bytes;                 /* All that it has written, */
    uint64_t stdout_dropped_bytes, stderr_dropped_bytes; /* and how much of that is no longer kept. */
    const char *kind;                                    /* "foreground", "detached", "service" or "unknown" */
    const char *service;                                 /* The name of the service, if it is a run of one. */
    const struct bothy_terminal *terminal;               /* Or NULL. */
    uint64_t stdin_bytes;                                /* How much input it has been given, */
    bool stdin_open;                                     /* and whether it can be given more. */
};

struct bothy_process_list {
    size_t count;
    const struct bothy_process *const *items;
};

struct bothy_read_options {
    size_t size;
    uint64_t stdout_offset_bytes, stderr_offset_bytes; /* Where to begin. */
    bool follow;                                       /* Go on until the command ends. */
};

/* A piece of a started command's output; or, last, its end. */
struct bothy_output {
    unsigned stream; /* BOTHY_STDOUT, BOTHY_STDERR, or 0 with `exited`. */
    const void *data;
    size_t size;
    uint64_t offset_bytes;
    uint64_t dropped_bytes; /* This much, just before it, is no longer kept. */
    const struct bothy_result *exited;
};

/* As bothy_write_fn. `output` lasts until it returns, and bothy_json works on it. */
typedef int bothy_output_fn(void *context, const struct bothy_output *output);

struct bothy_attach_options {
    size_t size;
    uint64_t stdout_offset_bytes, stderr_offset_bytes; /* Where to begin. */
    bool close_stdin; /* End the command's stdin when the descriptor's ends, or at once if there is none. */
    char detach_key;  /* This byte from the descriptor ends the call instead of being sent. Default none. */
};

/* With neither `port` nor `output_pattern`, the wait is for the command's end. */
struct bothy_wait_options {
    size_t size;
    const char *output_pattern; /* Until a line of its output matches this POSIX extended regular expression. */
    uint64_t timeout_ms;        /* Then DEADLINE_EXCEEDED. Default a minute, or 24 hours for the end. */
    uint32_t port;              /* Until this TCP port of the workspace accepts a connection. */
};

struct bothy_waited {
    const struct bothy_process *process; /* NULL if none was named. */
    const char *line;                    /* The one that matched, without its end, followed by a NUL. */
    size_t line_size;
};

struct bothy_input {
    size_t size;
    const void *data;
    size_t data_size;
    bool close_stdin; /* End its stdin, after these bytes. */
};

struct bothy_written {
    uint64_t stdin_bytes; /* All the input that the command has been given. */
};

/* The workspace keeps its output. It takes no `stdin_data`. */
const struct bothy_process *bothy_process_start(struct bothy *client, const char *workspace,
                                                const struct bothy_command *command, struct bothy_error *error);
/* Oldest first: all that run, and the last to end. Only the second has those from *_run and *_exec that have ended. */
const struct bothy_process_list *bothy_process_list(struct bothy *client, const char *workspace,
                                                    struct bothy_error *error);
const struct bothy_process_list *bothy_process_list_all(struct bothy *client, const char *workspace,
                                                        struct bothy_error *error);
/* These three go on after a break, for up to the client's `timeout_ms`. Cancelling one does nothing to a started
 * command. `options` and `streams` may be NULL, and so may the `process_id` of a wait for a port. */
int bothy_process_read(struct bothy *client, const char *workspace, const char *process_id,
                       const struct bothy_read_options *options, bothy_output_fn *on_output, void *context,
                       struct bothy_error *error);
const struct bothy_result *bothy_process_attach(struct bothy *client, const char *workspace, const char *process_id,
                                                const struct bothy_attach_options *options,
                                                const struct bothy_streams *streams, struct bothy_error *error);
const struct bothy_waited *bothy_process_wait(struct bothy *client, const char *workspace, const char *process_id,
                                              const struct bothy_wait_options *options, struct bothy_error *error);
/* Adds to a stdin that is open. Over 512 KiB goes in several calls, so a failure may have added a part. */
const struct bothy_written *bothy_process_write(struct bothy *client, const char *workspace, const char *process_id,
                                                const struct bothy_input *input, struct bothy_error *error);
int bothy_process_resize(struct bothy *client, const char *workspace, const char *process_id, uint32_t columns,
                         uint32_t rows, struct bothy_error *error);
/* Ends it as a time limit would: SIGTERM and then, after its grace period, SIGKILL. */
int bothy_process_cancel(struct bothy *client, const char *workspace, const char *process_id,
                         struct bothy_error *error);
/* Signals the command and its descendants; 0 is SIGTERM. The second signals every process in the workspace. */
int bothy_process_signal(struct bothy *client, const char *workspace, const char *process_id, int signal,
                         struct bothy_error *error);
int bothy_process_signal_all(struct bothy *client, const char *workspace, int signal, struct bothy_error *error);

/* ---- Services: commands that a workspace keeps running ---- */

struct bothy_service_spec {
    size_t size;
    const char *const *argv; /* These six are as in bothy_command. */
    const char *const *env;
    const char *shell, *cwd, *user;
    uint64_t grace_period_ms;
    const char *restart;                 /* "always" (the default), "on_failure" or "never" */
    uint64_t backoff_ms, max_backoff_ms; /* The wait before a restart, which doubles. Default 100 ms and 30 seconds. */
    uint32_t max_restarts;               /* In a row. Default no limit. */
    /* A run is ready once all of these that are set hold: the port accepts a connection, a GET of the path there
     * succeeds, and a line of its output matches the POSIX extended regular expression. */
    uint32_t ready_port;
    const char *ready_http_path, *ready_output_pattern;
    uint64_t ready_timeout_ms; /* Then the run counts as failed. Default a minute. */
    uint64_t log_bytes;        /* How much of its log is kept. Default 8 MiB. */
};

struct bothy_service_options {
    size_t size;
    bool replace;    /* For _create: if the name has another definition, stop that and use this one. */
    bool restart;    /* For _start: if it runs, stop it first. */
    bool wait_ready; /* Return when it is ready, or fail with SERVICE_FAILED. The service stays either way. */
};

struct bothy_service {
    const char *name;
    const struct bothy_service_spec *spec;
    const char *state; /* "starting", "ready", "restarting", "stopped", "finished", "failed" or "unknown" */
    const char *state_message;
    const char *process_id; /* These three are of the present run, or the last. */
    int64_t start_time_us;
    uint32_t pid;
    uint32_t restart_count; /* Since the workspace started. */
    int64_t restart_time_us;
    const struct bothy_result *last_exited;                                          /* NULL until a run has ended. */
    uint64_t stdout_bytes, stderr_bytes, stdout_dropped_bytes, stderr_dropped_bytes; /* Of its log. */
    bool created; /* By this call, rather than found. */
};

struct bothy_service_list {
    size_t count;
    const struct bothy_service *const *items;
};

/* Defines it and starts it, unless it is there with this very definition. `options` may be NULL, here and below. */
const struct bothy_service *bothy_service_create(struct bothy *client, const char *workspace, const char *name,
                                                 const struct bothy_service_spec *spec,
                                                 const struct bothy_service_options *options,
                                                 struct bothy_error *error);
const struct bothy_service_list *bothy_service_list(struct bothy *client, const char *workspace,
                                                    struct bothy_error *error);
const struct bothy_service *bothy_service_get(struct bothy *client, const char *workspace, const char *service,
                                              struct bothy_error *error);
/* Its log, as bothy_process_read gives output. Following ends when it is deleted or its workspace stops. */
int bothy_service_read(struct bothy *client, const char *workspace, const char *service,
                       const struct bothy_read_options *options, bothy_output_fn *on_output, void *context,
                       struct bothy_error *error);
const struct bothy_service *bothy_service_start(struct bothy *client, const char *workspace, const char *service,
                                                const struct bothy_service_options *options, struct bothy_error *error);
/* It stays stopped until bothy_service_start. */
const struct bothy_service *bothy_service_stop(struct bothy *client, const char *workspace, const char *service,
                                               struct bothy_error *error);
int bothy_service_delete(struct bothy *client, const char *workspace, const char *service, struct bothy_error *error);

/* ---- Files ---- */

/* Fills `data` with up to `size` bytes. Returns how many, 0 at the end, or -1 to cancel the call. It must make no call
 * on the client. */
typedef ptrdiff_t bothy_read_fn(void *context, void *data, size_t size);

/* Where a transfer's content comes from: the first of these that is set. */
struct bothy_source {
    size_t size;
    const char *path; /* A file here. */
    bool use_fd;
    int fd;
    bothy_read_fn *read;
    void *context;
    const void *data;
    size_t data_size;
};

/* Where it goes: the first of these that is set. */
struct bothy_sink {
    size_t size;
    const char *path; /* A file here, which appears whole or not at all. */
    bool use_fd;
    int fd;
    bothy_write_fn *write;
    void *context;
};

/* A file or tree lands as `cp -r` would put it: inside the destination if that is a directory, else under its name. */
struct bothy_copy {
    size_t size;
    const char *workspace;
    const char *local, *remote; /* A relative `remote` starts in /workspace. */
    const char *user;           /* Whose permissions count in the workspace. Default `user`. */
    bool override_permissions;  /* For an upload: write them even where that user may not. */
};

struct bothy_copied {
    uint64_t file_count, content_bytes;
};

const struct bothy_copied *bothy_file_upload(struct bothy *client, const struct bothy_copy *copy,
                                             struct bothy_error *error);
const struct bothy_copied *bothy_file_download(struct bothy *client, const struct bothy_copy *copy,
                                               struct bothy_error *error);

/* The calls below take a `path` of any bytes, which starts in /workspace if it is relative. Their `options` may be
 * NULL. In each, `user` is whose permissions count and who owns what is made; by default `user`. */

struct bothy_file_info {
    const char *path, *name; /* Absolute, and its last component. */
    const char *type;        /* "regular", "directory", "symlink", "other" or "unknown" */
    const char *link_target;
    const char *owner, *group; /* The names of `uid` and `gid` in the workspace. */
    uint32_t uid, gid, mode;
    uint64_t size_bytes;
    int64_t modify_time_us;
    bool created; /* By bothy_file_make_directory, rather than found. */
};

struct bothy_file_list {
    size_t count;
    const struct bothy_file_info *const *items;
};

/* Each call refuses the options that are not for it. */
struct bothy_file_options {
    size_t size;
    const char *user;
    uint64_t offset_bytes, length_bytes; /* _read: a range. Default all. */
    uint32_t mode;    /* _write: default that of the file that it replaces, or 0644. _make_directory: default 0755. */
    bool append;      /* _write: add to the end, in place. A failure may have added a part. */
    bool exclusive;   /* _write, _move: fail with FILE_EXISTS rather than replace anything. */
    bool follow_link; /* _stat: describe what a symbolic link points to. */
    bool recursive;   /* _remove: a directory need not be empty. */
    bool missing_ok;  /* _remove: succeed if it is not there. */
    bool gzip;        /* _download_tar: compress it. */
};

struct bothy_file_content {
    const struct bothy_file_info *info;
    uint64_t content_bytes; /* How much was read. */
    const char *data;       /* With no sink: all of that, followed by a NUL. */
};

/* With a NULL `sink` the content goes into the result, and over 8 MiB of it is TOO_BIG. */
const struct bothy_file_content *bothy_file_read(struct bothy *client, const char *workspace, const char *path,
                                                 const struct bothy_file_options *options,
                                                 const struct bothy_sink *sink, struct bothy_error *error);
/* The file appears whole or not at all, with its missing parents. A NULL `source` is empty. */
const struct bothy_file_info *bothy_file_write(struct bothy *client, const char *workspace, const char *path,
                                               const struct bothy_file_options *options,
                                               const struct bothy_source *source, struct bothy_error *error);
const struct bothy_file_info *bothy_file_stat(struct bothy *client, const char *workspace, const char *path,
                                              const struct bothy_file_options *options, struct bothy_error *error);
/* A directory's entries, in the order of their names' bytes. */
const struct bothy_file_list *bothy_file_list(struct bothy *client, const char *workspace, const char *path,
                                              const struct bothy_file_options *options, struct bothy_error *error);
/* With its missing parents. */
const struct bothy_file_info *bothy_file_make_directory(struct bothy *client, const char *workspace, const char *path,
                                                        const struct bothy_file_options *options,
                                                        struct bothy_error *error);
/* `destination` is the new name itself, never a directory to move into. */
const struct bothy_file_info *bothy_file_move(struct bothy *client, const char *workspace, const char *path,
                                              const char *destination, const struct bothy_file_options *options,
                                              struct bothy_error *error);
int bothy_file_remove(struct bothy *client, const char *workspace, const char *path,
                      const struct bothy_file_options *options, struct bothy_error *error);
/* Unpacks an archive, plain or gzipped, into the directory. */
const struct bothy_copied *bothy_file_upload_tar(struct bothy *client, const char *workspace, const char *path,
                                                 const struct bothy_file_options *options,
                                                 const struct bothy_source *source, struct bothy_error *error);
/* The archive's top is the last component of `path`. The result has the archive's size, and counts no files. */
const struct bothy_copied *bothy_file_download_tar(struct bothy *client, const char *workspace, const char *path,
                                                   const struct bothy_file_options *options,
                                                   const struct bothy_sink *sink, struct bothy_error *error);

struct bothy_search_options {
    size_t size;
    const char *user;
    const char *pattern; /* A POSIX extended regular expression, for lines. Without one, files match by name. */
    const char *const *include, *const *exclude; /* Shell patterns, such as "*.py" and "node_modules". */
    uint32_t max_matches;                        /* Default 1000. */
    bool literal, ignore_case;
};

struct bothy_file_match {
    const char *path, *type;
    uint64_t line_number;  /* From 1. It is 0 for a match by name. */
    uint64_t offset_bytes; /* Of the line in the file. */
    const char *line;      /* Its first KiB, without its end, followed by a NUL. */
    size_t line_size;
};

struct bothy_searched {
    uint64_t match_count;
    bool truncated; /* There were more than `max_matches`. */
};

struct bothy_watch_options {
    size_t size;
    const char *user;
    const char *const *exclude; /* As in bothy_search_options. */
    bool recursive;
};

struct bothy_file_event {
    /* "created", "modified", "removed", "moved", "attributes_changed" or "unknown"; "overflowed" if some were lost. */
    const char *type;
    const char *path, *old_path;
    bool directory;
};

/* Both are as bothy_output_fn. `event` is NULL the first time, which says that the watch is in place. */
typedef int bothy_file_match_fn(void *context, const struct bothy_file_match *match);
typedef int bothy_file_event_fn(void *context, const struct bothy_file_event *event);

const struct bothy_searched *bothy_file_search(struct bothy *client, const char *workspace, const char *path,
                                               const struct bothy_search_options *options,
                                               bothy_file_match_fn *on_match, void *context, struct bothy_error *error);
/* Until it is cancelled, or breaks: changes may then be missed, so it is not opened again. */
int bothy_file_watch(struct bothy *client, const char *workspace, const char *path,
                     const struct bothy_watch_options *options, bothy_file_event_fn *on_event, void *context,
                     struct bothy_error *error);

/* ---- Snapshots: a workspace's disk at one moment ---- */

struct bothy_snapshot_options {
    size_t size;
    const char *const *labels; /* "KEY=VALUE" */
    bool keep;                 /* The workspace's retention leaves it alone. */
    bool replace;              /* If the name is taken, that snapshot is deleted once this one is made. */
    bool allow_other_image;    /* For _import: take an archive that was made on another image. */
    bool store_later;          /* For _create: do not wait until it is in the store. */
};

struct bothy_snapshot {
    const char *id, *name, *workspace_id;
    const char *const *labels;
    int64_t create_time_us, expire_time_us; /* 0 for never. */
    uint64_t size_bytes;                    /* Much of which it may share. */
    bool keep;
    bool stored; /* So it outlasts the node. */
};

struct bothy_snapshot_list {
    size_t count;
    const struct bothy_snapshot *const *items;
};

struct bothy_diff_options {
    size_t size;
    const char *to_snapshot;  /* The new side. Default the disk as it is now. */
    const char *const *paths; /* Only these, and what lies beneath them. Default the whole root. */
    bool text;                /* Add a patch for each text file. */
};

struct bothy_file_version {
    const char *type, *link_target; /* As in bothy_file_info. */
    uint32_t uid, gid, mode;
    uint64_t size_bytes;
};

struct bothy_file_change {
    const char *path;
    const char *type;                                /* "added", "modified", "deleted" or "unknown" */
    const struct bothy_file_version *before, *after; /* Each is NULL where the file is absent. */
    const char *patch; /* A unified diff, which `patch -p1` applies in the root, followed by a NUL. */
    size_t patch_size;
    const char *no_patch_reason; /* "BINARY", "TOO_BIG" or "" */
};

typedef int bothy_file_change_fn(void *context, const struct bothy_file_change *change); /* As bothy_output_fn. */

/* `snapshot` is a name or an id. `options` may be NULL, and so may `name`, for one that is named by its id. */
const struct bothy_snapshot *bothy_snapshot_create(struct bothy *client, const char *workspace, const char *name,
                                                   const struct bothy_snapshot_options *options,
                                                   struct bothy_error *error);
const struct bothy_snapshot_list *bothy_snapshot_list(struct bothy *client, const char *workspace,
                                                      struct bothy_error *error);
int bothy_snapshot_delete(struct bothy *client, const char *workspace, const char *snapshot, struct bothy_error *error);
/* Ends the workspace's processes, and makes its disk a copy of the snapshot. */
int bothy_snapshot_restore(struct bothy *client, const char *workspace, const char *snapshot,
                           struct bothy_error *error);
/* What has changed since the snapshot, parents first. */
int bothy_snapshot_diff(struct bothy *client, const char *workspace, const char *snapshot,
                        const struct bothy_diff_options *options, bothy_file_change_fn *on_change, void *context,
                        struct bothy_error *error);
/* A NULL `snapshot` is the disk as it is now. The result is as that of bothy_file_download_tar. */
const struct bothy_copied *bothy_snapshot_export(struct bothy *client, const char *workspace, const char *snapshot,
                                                 const struct bothy_sink *sink, struct bothy_error *error);
/* Makes a snapshot from such an archive, whole or not at all. Restore or fork it to use it. */
const struct bothy_snapshot *bothy_snapshot_import(struct bothy *client, const char *workspace, const char *name,
                                                   const struct bothy_snapshot_options *options,
                                                   const struct bothy_source *source, struct bothy_error *error);

/* ---- Volumes and caches: named directories that outlive workspaces ---- */

struct bothy_volume_options {
    size_t size;
    const char *project;
    const char *const *labels; /* "KEY=VALUE" */
    uint64_t size_bytes;       /* Default 4 GiB. */
    bool cache;                /* Many may write it at once, and it is emptied when it is full and unused. */
};

struct bothy_volume_filter {
    size_t size;
    const char *project; /* For a list, by default every one; otherwise by default as for a new volume. */
};

struct bothy_volume_user {
    const char *workspace, *workspace_id, *path;
    bool read_only;
};

struct bothy_volume {
    const char *id, *name, *tenant, *project;
    const char *node; /* "" until it is first mounted. */
    const char *const *labels;
    const struct bothy_volume_user *const *users; /* The workspaces that have it, up to 100. It ends with NULL. */
    uint64_t size_bytes, used_bytes;
    int64_t create_time_us;
    bool cache;
    bool created;                        /* By this call, rather than found. */
    const struct bothy_storage *storage; /* NULL for a cache, and until it is first mounted. */
};

struct bothy_volume_list {
    size_t count;
    const struct bothy_volume *const *items;
};

/* `volume` is a name or an id. `options` and `filter` may be NULL. */
const struct bothy_volume *bothy_volume_create(struct bothy *client, const char *name,
                                               const struct bothy_volume_options *options, struct bothy_error *error);
const struct bothy_volume *bothy_volume_get(struct bothy *client, const char *volume,
                                            const struct bothy_volume_filter *filter, struct bothy_error *error);
const struct bothy_volume_list *bothy_volume_list(struct bothy *client, const struct bothy_volume_filter *filter,
                                                  struct bothy_error *error);
/* In any state of the workspace, and without ending a process. */
int bothy_volume_attach(struct bothy *client, const char *workspace, const struct bothy_mount *mount,
                        struct bothy_error *error);
int bothy_volume_detach(struct bothy *client, const char *workspace, const char *volume, struct bothy_error *error);
/* With its files. VOLUME_IN_USE while a workspace has it. */
int bothy_volume_delete(struct bothy *client, const char *volume, const struct bothy_volume_filter *filter,
                        struct bothy_error *error);

/* ---- Blobs: sources, artifacts and layers, known by their digest ---- */

struct bothy_blob {
    const char *digest; /* "sha256:" and 64 hex digits. */
    uint64_t size_bytes;
};

const struct bothy_blob *bothy_blob_create(struct bothy *client, const struct bothy_source *source,
                                           struct bothy_error *error);
/* A directory here, as a build's source: without .git, or what its .bothyignore lists. If it is for a Dockerfile, whose
 * path in it is `dockerfile`, also without what .dockerignore lists; otherwise that is NULL. */
const struct bothy_blob *bothy_blob_pack(struct bothy *client, const char *directory, const char *dockerfile,
                                         struct bothy_error *error);
/* Fails with DATA_LOSS if the stored bytes do not have that digest. */
const struct bothy_copied *bothy_blob_read(struct bothy *client, const char *digest, const struct bothy_sink *sink,
                                           struct bothy_error *error);

/* ---- Builds: the calls that begin one return at once. Here and below, a `project` may be NULL. ---- */

/* Give `blob_digest`, `git_url` or `workspace`. */
struct bothy_build_source {
    size_t size;
    const char *blob_digest;                    /* A tar file, as from bothy_blob_pack. */
    const char *git_url, *git_ref, *git_secret; /* Default its HEAD. The secret is one that opens it. */
    const char *workspace, *snapshot;           /* Default the disk as it is when the build begins. */
    const char *directory;                      /* Only this part of it. */
};

struct bothy_artifact {
    const char *path, *digest; /* A directory's blob is a tar file. */
    uint64_t size_bytes;
    bool directory, executable;
};

struct bothy_step {
    const char *name;
    const char *state; /* As a build's. */
    const char *message, *command, *image, *image_digest, *inputs_digest, *sandbox_id, *log_digest;
    const char *const *needs, *const *hosts;
    const struct bothy_artifact *const *artifacts;
    int64_t start_time_us, end_time_us;
    int exit_code;
    bool cached; /* It did not run, since an earlier run had the same inputs. */
};

/* What a release of a build runs. */
struct bothy_app {
    const char *image_digest;
    const struct bothy_artifact *files; /* Or NULL. */
    const char *const *argv, *const *env;
    const char *shell, *user, *ready_path;
    uint32_t port;
    uint64_t ready_timeout_ms;
    const struct bothy_container *container; /* Its limits and its egress. */
};

struct bothy_difference {
    const char *step, *path;
    const char *reason; /* "CONTENT", "MODE", "ADDED" or "REMOVED" */
};

struct bothy_build {
    const char *id, *tenant, *project;
    const char *kind;  /* "pipeline", "dockerfile", "pull", "import", "capture", "rollout" or "unknown" */
    const char *state; /* "queued", "running", "succeeded", "failed", "canceled" or "unknown" */
    const char *state_reason, *state_message;
    const char *const *authors;
    const struct bothy_build_source *source; /* Or NULL. */
    const char *source_digest, *git_commit;
    const struct bothy_step *const *steps;
    const char *image, *image_digest; /* Of the image that it makes. */
    const struct bothy_app *app;      /* NULL if it cannot be released. */
    const char *origin_build;         /* The one that it retries or verifies. */
    bool verifies;
    const struct bothy_difference *const *differences;
    const char *environment, *release, *trigger;
    int64_t create_time_us, end_time_us, expire_time_us;
};

struct bothy_build_list {
    size_t count;
    const struct bothy_build *const *items;
};

struct bothy_build_options {
    size_t size;
    const char *project;
    const char *file;        /* Its path in the source. Default bothy.yaml; and with `environment`, else Dockerfile. */
    const char *pipeline;    /* Instead of `file`: the pipeline itself. */
    const char *environment; /* If it succeeds, promote it there. */
    const struct bothy_egress_policy *egress; /* For the steps of a Dockerfile. */
    uint64_t timeout_ms, retention_ms;        /* Default 2 hours, and 30 days. */
    bool no_cache;
};

struct bothy_retry_options {
    size_t size;
    bool no_cache;
};

struct bothy_build_watch_options {
    size_t size;
    bool no_logs;
    bool until_now; /* Return after what there is now, rather than when the build ends. */
};

/* The build as it now is; or, if that is NULL, a part of a step's log. */
struct bothy_build_news {
    const struct bothy_build *build;
    uint32_t step_index;
    const void *data;
    size_t size;
    uint64_t offset_bytes; /* It is 0 again if the step has had to begin anew. */
};

/* As bothy_output_fn. */
typedef int bothy_build_news_fn(void *context, const struct bothy_build_news *news);

struct bothy_provenance {
    const char *statement; /* An in-toto Statement, as JSON. */
};

const struct bothy_build *bothy_build_create(struct bothy *client, const struct bothy_build_source *source,
                                             const struct bothy_build_options *options, struct bothy_error *error);
const struct bothy_build *bothy_build_get(struct bothy *client, const char *build, struct bothy_error *error);
/* Newest first. With no project, this and the other lists are of them all. */
const struct bothy_build_list *bothy_build_list(struct bothy *client, const char *project, struct bothy_error *error);
/* Waits for its end, through breaks, and returns it: a build that has failed is no error here. `options` and `on_news`
 * may be NULL. Cancelling the call does nothing to the build. */
const struct bothy_build *bothy_build_watch(struct bothy *client, const char *build,
                                            const struct bothy_build_watch_options *options,
                                            bothy_build_news_fn *on_news, void *context, struct bothy_error *error);
const struct bothy_build *bothy_build_cancel(struct bothy *client, const char *build, struct bothy_error *error);
/* These two return a new build of the same files. The second fails if an artifact comes out otherwise. */
const struct bothy_build *bothy_build_retry(struct bothy *client, const char *build,
                                            const struct bothy_retry_options *options, struct bothy_error *error);
const struct bothy_build *bothy_build_verify(struct bothy *client, const char *build, struct bothy_error *error);
const struct bothy_provenance *bothy_build_get_provenance(struct bothy *client, const char *build,
                                                          struct bothy_error *error);
int bothy_build_delete(struct bothy *client, const char *build, struct bothy_error *error);

/* ---- Triggers: URLs for a git host's webhook ---- */

struct bothy_trigger {
    const char *name, *project, *url, *file, *environment;
    const char *secret; /* Only from bothy_trigger_create. */
    const struct bothy_build_source *source;
    int64_t create_time_us;
};

struct bothy_trigger_list {
    size_t count;
    const struct bothy_trigger *const *items;
};

struct bothy_trigger_options {
    size_t size;
    const char *project, *file, *environment; /* As in bothy_build_options. */
};

/* The source is a repository, whose `git_ref` is the branch: by default main. */
const struct bothy_trigger *bothy_trigger_create(struct bothy *client, const char *name,
                                                 const struct bothy_build_source *source,
                                                 const struct bothy_trigger_options *options,
                                                 struct bothy_error *error);
const struct bothy_trigger_list *bothy_trigger_list(struct bothy *client, const char *project,
                                                    struct bothy_error *error);
int bothy_trigger_delete(struct bothy *client, const char *project, const char *trigger, struct bothy_error *error);

/* ---- Images. `image` is a name or a digest. ---- */

struct bothy_image {
    const char *name, *project; /* One of the cluster's has no project. */
    const char *digest;
    const char *origin, *origin_digest; /* What was pulled, and the digest that the registry or the archive had. */
    const char *user, *workdir;
    const char *const *env, *const *labels; /* "KEY=VALUE" */
    const char *const *entrypoint, *const *cmd, *const *shell, *const *ports;
    const char *const *layer_digests;
    uint64_t size_bytes;
    int64_t create_time_us;
};

struct bothy_image_list {
    size_t count;
    const struct bothy_image *const *items;
};

struct bothy_image_options {
    size_t size;
    const char *project;
    const char *name;     /* Default the reference, or the name in the archive. */
    const char *platform; /* "linux/arm64/v8". Default that of the cluster's machines. */
};

struct bothy_dockerfile_options {
    size_t size;
    const char *file;                        /* Its path in the source. Default Dockerfile. */
    const char *target;                      /* The stage to stop at. */
    const char *const *args;                 /* "KEY=VALUE" */
    const struct bothy_container *container; /* Its project; and for each RUN, its limits and its egress. */
    uint64_t timeout_ms;
    bool no_cache;
};

/* These four return the build that makes the image. `options` and `snapshot` may be NULL. */
const struct bothy_build *bothy_image_pull(struct bothy *client, const char *reference,
                                           const struct bothy_image_options *options, struct bothy_error *error);
const struct bothy_build *bothy_image_import(struct bothy *client, const char *blob_digest,
                                             const struct bothy_image_options *options, struct bothy_error *error);
const struct bothy_build *bothy_image_capture(struct bothy *client, const char *workspace, const char *snapshot,
                                              const char *name, struct bothy_error *error);
const struct bothy_build *bothy_image_build(struct bothy *client, const struct bothy_build_source *source,
                                            const char *name, const struct bothy_dockerfile_options *options,
                                            struct bothy_error *error);
const struct bothy_image *bothy_image_get(struct bothy *client, const char *project, const char *image,
                                          struct bothy_error *error);
const struct bothy_image_list *bothy_image_list(struct bothy *client, const char *project, struct bothy_error *error);
/* The new name is in `to_project`, or if that is NULL in `project`. */
const struct bothy_image *bothy_image_tag(struct bothy *client, const char *project, const char *image,
                                          const char *to_project, const char *name, struct bothy_error *error);
int bothy_image_delete(struct bothy *client, const char *project, const char *image, struct bothy_error *error);

/* ---- Environments and releases ---- */

/* What a release needs before it may start. */
struct bothy_release_rule {
    size_t size;
    const char *const *steps; /* Its build has these, and they passed. */
    uint32_t approvals;       /* By others than its authors. */
};

struct bothy_environment {
    const char *name, *project, *route, *url;
    const char *visibility; /* "private", "public" or "unknown" */
    const char *release;    /* The one that serves, or "". */
    const char *const *env;
    const struct bothy_release_rule *rule;
    uint32_t replicas;
    uint64_t drain_timeout_ms, sleep_after_ms;
    int64_t create_time_us;
    const char *const *unconfirmed_edges; /* After a change: as in bothy_revocation. */
};

struct bothy_environment_list {
    size_t count;
    const struct bothy_environment *const *items;
};

/* What is not set stays as it is. */
struct bothy_environment_options {
    size_t size;
    const char *project, *route, *visibility;
    const char *const *env, *const *remove_env; /* "KEY=VALUE", and keys. */
    const struct bothy_release_rule *rule;
    uint32_t replicas;
    uint64_t drain_timeout_ms, sleep_after_ms; /* BOTHY_NEVER does not drain, and does not sleep. */
};

struct bothy_approval {
    const char *principal, *digest, *comment;
    int64_t time_us;
};

struct bothy_release {
    const char *id, *tenant, *project, *environment, *url;
    const char *state; /* "pending", "starting", "serving", "replaced", "failed", "canceled" or "unknown" */
    const char *state_message, *build, *git_commit;
    const char *digest; /* Of what it runs, and where. */
    const struct bothy_app *app;
    const char *const *authors;
    const struct bothy_approval *const *approvals;
    const char *rollout_build;   /* Watch that to see it start. */
    const char *const *replicas; /* Workspaces' ids. */
    const char *rollback_of, *rollback_by;
    int64_t create_time_us, serve_time_us;
};

struct bothy_release_list {
    size_t count;
    const struct bothy_release *const *items;
};

struct bothy_approve_options {
    size_t size;
    const char *digest; /* The release must have this one. */
    const char *comment;
};

const struct bothy_environment *bothy_environment_set(struct bothy *client, const char *name,
                                                      const struct bothy_environment_options *options,
                                                      struct bothy_error *error);
const struct bothy_environment *bothy_environment_get(struct bothy *client, const char *project,
                                                      const char *environment, struct bothy_error *error);
const struct bothy_environment_list *bothy_environment_list(struct bothy *client, const char *project,
                                                            struct bothy_error *error);
/* With its releases and their replicas. */
const struct bothy_revocation *bothy_environment_delete(struct bothy *client, const char *project,
                                                        const char *environment, struct bothy_error *error);

/* Returns at once. Its rollout begins as soon as the environment's rule is met. */
const struct bothy_release *bothy_release_create(struct bothy *client, const char *build, const char *environment,
                                                 struct bothy_error *error);
const struct bothy_release *bothy_release_approve(struct bothy *client, const char *release,
                                                  const struct bothy_approve_options *options,
                                                  struct bothy_error *error);
const struct bothy_release *bothy_release_cancel(struct bothy *client, const char *release, struct bothy_error *error);
/* A new release of what that one served; or for NULL, of what served before the present app. */
const struct bothy_release *bothy_release_rollback(struct bothy *client, const char *project, const char *environment,
                                                   const char *release, struct bothy_error *error);
const struct bothy_release *bothy_release_get(struct bothy *client, const char *release, struct bothy_error *error);
/* Newest first. `environment` may be NULL. */
const struct bothy_release_list *bothy_release_list(struct bothy *client, const char *project, const char *environment,
                                                    struct bothy_error *error);

/* ---- Tasks. `task` is an id, and with a task's own token it may be NULL. Amounts are decimal numbers. ---- */

/* What is left at zero has no limit, except the time. */
struct bothy_task_budget {
    size_t size;
    uint64_t time_ms; /* Default 2 hours. */
    const char *amount;
    uint64_t model_tokens, tool_calls;
};

struct bothy_task_options {
    size_t size;
    const char *stop_condition, *owner;
    const char *const *scope, *const *ignore; /* Paths. The scope is /workspace by default. */
    const struct bothy_egress_policy *egress; /* While it runs. Default the workspace's own. */
    const struct bothy_task_budget *budget;
    const char *input_price, *output_price, *cached_price; /* For a million model tokens. */
    const char *verify;                                    /* A shell command. */
    uint64_t verify_timeout_ms;
    const char *const *labels;
};

struct bothy_model_tokens {
    uint64_t input, output, cached;
};

struct bothy_task_cost {
    const char *name, *amount;
};

struct bothy_task_spend {
    uint64_t time_ms;
    const char *amount, *currency;
    const struct bothy_task_cost *const *costs; /* The largest first. */
    const struct bothy_model_tokens *measured_tokens, *reported_tokens;
    uint64_t unmeasured_replies, tool_calls, failed_calls, retries, fruitless_retries;
    uint64_t request_bytes, response_bytes, connections, denied_connections, unlisted_items;
};

struct bothy_task_note {
    const char *kind; /* "remark", "skipped", "follow_up" or "read_more" */
    const char *text;
    int64_t time_us;
};

struct bothy_task_turn {
    const char *state, *principal, *message;
    int64_t time_us;
};

struct bothy_task_report {
    const char *snapshot, *error;
    uint64_t added_count, modified_count, deleted_count, ignored_count, outside_count;
    const char *const *outside_paths, *const *skipped;
    const char *verification; /* "passed", "failed", "skipped", "broken"; or "unknown" until it has run. */
    const char *verification_message, *output;
    size_t output_size;
    int exit_code;
    uint64_t verification_ms;
    const char *waived_by, *waiver_reason;
    int64_t time_us;
};

struct bothy_task {
    const char *id, *tenant, *project, *workspace, *workspace_id;
    const char *secret; /* Its token, from bothy_task_create. */
    /* "starting", "running", "verifying", "review", "rolling_back", "accepted", "rolled_back" or "failed" */
    const char *state;
    const char *stop_reason, *stop_message, *outcome, *creator, *snapshot, *summary;
    const struct bothy_task_options *options; /* With the defaults filled in. */
    const struct bothy_task_spend *spend;
    const struct bothy_task_note *const *notes;
    const struct bothy_task_report *report; /* NULL while it runs. */
    const char *const *blockers;
    const struct bothy_task_turn *const *history;
    uint32_t round, open_comments;
    int64_t create_time_us, close_time_us;
};

struct bothy_task_list {
    size_t count;
    const struct bothy_task *const *items;
};

struct bothy_task_query {
    size_t size;
    const char *project, *workspace, *state;
};

struct bothy_task_token {
    const char *secret;
    int64_t expire_time_us;
};

struct bothy_task_change {
    const struct bothy_file_change *change;
    bool outside_scope;
};

struct bothy_task_diff {
    const struct bothy_task_change *const *changes;
    uint64_t unlisted_count;
};

struct bothy_trace_item {
    const char *id, *kind; /* "call", "connection" or "model" */
    const char *method, *principal, *result, *detail, *host, *model;
    const char *const *paths;
    const struct bothy_model_tokens *tokens; /* Or NULL. */
    int64_t time_us;
    uint64_t duration_ms, path_count, request_bytes, response_bytes;
    uint32_t retry, port, count;
    int exit_code;
    bool exited, changed_outcome;
};

struct bothy_trace_item_list {
    size_t count;
    const struct bothy_trace_item *const *items;
};

struct bothy_task_comparison {
    size_t size;
    const char *group_by; /* "project", which is the default; "workspace", "owner", "creator", "task" or "label:KEY" */
    const char *project;
    int64_t start_time_us, end_time_us;
};

struct bothy_task_group {
    const char *key, *amount_per_accepted, *wasted_amount;
    uint32_t task_count, accepted_count, rolled_back_count, open_count, revision_count;
    const struct bothy_task_spend *spend;
};

struct bothy_task_group_list {
    size_t count;
    const struct bothy_task_group *const *items;
};

/* Every `options`, `query` and `budget` here may be NULL. */
const struct bothy_task *bothy_task_create(struct bothy *client, const char *workspace, const char *outcome,
                                           const struct bothy_task_options *options, struct bothy_error *error);
const struct bothy_task *bothy_task_get(struct bothy *client, const char *task, struct bothy_error *error);
const struct bothy_task_list *bothy_task_list(struct bothy *client, const struct bothy_task_query *query,
                                              struct bothy_error *error);
/* Until it is not starting, verifying or rolling back. */
const struct bothy_task *bothy_task_wait(struct bothy *client, const char *task, struct bothy_error *error);
const struct bothy_task_token *bothy_task_create_token(struct bothy *client, const char *task,
                                                       struct bothy_error *error);
const struct bothy_task *bothy_task_add_note(struct bothy *client, const char *task, const char *kind, const char *text,
                                             struct bothy_error *error);
const struct bothy_task *bothy_task_report_tokens(struct bothy *client, const char *task, const char *model,
                                                  struct bothy_model_tokens tokens, struct bothy_error *error);
/* These two return at once. The report is there after bothy_task_wait. */
const struct bothy_task *bothy_task_finish(struct bothy *client, const char *task, const char *summary,
                                           struct bothy_error *error);
const struct bothy_task *bothy_task_stop(struct bothy *client, const char *task, struct bothy_error *error);
const struct bothy_task_diff *bothy_task_get_diff(struct bothy *client, const char *task, struct bothy_error *error);
const struct bothy_trace_item_list *bothy_task_list_trace(struct bothy *client, const char *task,
                                                          struct bothy_error *error);
const struct bothy_task *bothy_task_waive(struct bothy *client, const char *task, const char *reason,
                                          struct bothy_error *error);
const struct bothy_task *bothy_task_accept(struct bothy *client, const char *task, struct bothy_error *error);
const struct bothy_task *bothy_task_revise(struct bothy *client, const char *task, const char *message,
                                           const struct bothy_task_budget *budget, struct bothy_error *error);
const struct bothy_task *bothy_task_rollback(struct bothy *client, const char *task, struct bothy_error *error);
const struct bothy_task_group_list *bothy_task_compare(struct bothy *client, const struct bothy_task_comparison *query,
                                                       struct bothy_error *error);
int bothy_task_delete(struct bothy *client, const char *task, struct bothy_error *error);

/* ---- A task's review: links and comments ---- */

struct bothy_review_options {
    size_t size;
    const char *reviewer;
    uint32_t port; /* Or the next. Default the workspace's first route. */
    const char *route, *path;
    uint64_t lifetime_ms; /* Default 7 days. */
};

struct bothy_review {
    const char *id, *url; /* The URL is "" in a list. */
    const char *task, *reviewer, *principal;
    int64_t create_time_us, expire_time_us;
};

struct bothy_review_list {
    size_t count;
    const struct bothy_review *const *items;
};

struct bothy_review_app {
    const char *url, *path, *secret, *share_id;
};

struct bothy_comment_options {
    size_t size;
    const char *page, *path; /* What a new thread is about, if either. */
    uint32_t line;
    bool before; /* The line is numbered as the file was. */
    uint32_t reply_to;
    bool resolve;
    const char *author; /* With a link that names no reviewer. */
};

struct bothy_comment {
    uint32_t number, reply_to, round, line;
    const char *author, *author_kind; /* "person", "agent" or "link" */
    const char *text, *page, *path, *resolver;
    bool before, resolved;
    int64_t create_time_us;
};

struct bothy_comment_list {
    size_t count;
    const struct bothy_comment *const *items;
};

struct bothy_feedback {
    const struct bothy_comment *const *comments; /* The threads that wait for an answer. */
    const struct bothy_task *task;
};

const struct bothy_review *bothy_review_create(struct bothy *client, const char *task,
                                               const struct bothy_review_options *options, struct bothy_error *error);
const struct bothy_review_list *bothy_review_list(struct bothy *client, const char *task, struct bothy_error *error);
const struct bothy_revocation *bothy_review_revoke(struct bothy *client, const char *review, struct bothy_error *error);
const struct bothy_review_app *bothy_review_open_app(struct bothy *client, const char *task, struct bothy_error *error);
const struct bothy_comment *bothy_comment_create(struct bothy *client, const char *task, const char *text,
                                                 const struct bothy_comment_options *options,
                                                 struct bothy_error *error);
const struct bothy_comment_list *bothy_comment_list(struct bothy *client, const char *task, struct bothy_error *error);
/* Until a thread waits for an answer, the task closes, or that time has passed; with 0, however long it takes. */
const struct bothy_feedback *bothy_comment_wait(struct bothy *client, const char *task, uint64_t timeout_ms,
                                                struct bothy_error *error);
const struct bothy_comment *bothy_comment_resolve(struct bothy *client, const char *task, uint32_t comment, bool reopen,
                                                  struct bothy_error *error);

/* ---- Routes ---- */

struct bothy_revocation;

/* As a port: every port that has no route of its own. That route's `url` has the word PORT for the number. */
#define BOTHY_EVERY_PORT UINT32_MAX

struct bothy_route_options {
    size_t size;
    bool is_public;          /* Otherwise a request needs one of the tenant's tokens, or a share link. */
    const char *name;        /* A chosen name, or with a dot a domain. Default the automatic <port>-<id>. */
    const char *host_header; /* What the app sees: "local" (the default) or "public" */
    const char *protocol;    /* "auto" (the default), "http1" or "http2" */
};

struct bothy_route {
    const char *url, *name;
    const char *workspace, *workspace_id; /* "" for a name that leads nowhere. */
    uint32_t port;
    bool is_public;
    const char *host_header, *protocol;
    const char *const *unconfirmed_edges; /* After a change: as in bothy_revocation. */
    const char *environment;              /* If it is one's. */
};

struct bothy_route_list {
    size_t count;
    const struct bothy_route *const *items;
};

/* The TXT record that shows a domain to be the tenant's. */
struct bothy_proof {
    const char *record_name, *record_value;
};

/* Makes it, or replaces all its settings. `options` may be NULL. */
const struct bothy_route *bothy_route_create(struct bothy *client, const char *workspace, uint32_t port,
                                             const struct bothy_route_options *options, struct bothy_error *error);
/* With a NULL workspace, all the tenant's chosen names and domains. */
const struct bothy_route_list *bothy_route_list(struct bothy *client, const char *workspace, struct bothy_error *error);
const struct bothy_revocation *bothy_route_delete(struct bothy *client, const char *workspace, uint32_t port,
                                                  struct bothy_error *error);
/* The name stays the tenant's, unless it is released. */
const struct bothy_revocation *bothy_route_delete_name(struct bothy *client, const char *name, bool release,
                                                       struct bothy_error *error);
const struct bothy_proof *bothy_route_get_proof(struct bothy *client, const char *domain, struct bothy_error *error);

/* Joins a connected stream socket to a port of the workspace, until both directions have ended. It makes the socket
 * non-blocking, and does not close it; after a failure, closing it is a reset. */
int bothy_port_forward(struct bothy *client, const char *workspace, uint32_t port, int socket_fd,
                       struct bothy_error *error);

/* ---- The code interpreter: contexts that keep their variables ---- */

struct bothy_context_options {
    size_t size;
    const char *language; /* "python" (the default) or "javascript" */
    const char *cwd;
    bool replace; /* If the name is taken, start that one afresh. */
};

struct bothy_context {
    const char *name, *language, *cwd;
    uint32_t run_count;
    bool busy;
};

struct bothy_context_list {
    size_t count;
    const struct bothy_context *const *items;
};

struct bothy_code_options {
    size_t size;
    const char *context, *language; /* Default Python's own context. */
    const char *const *env;         /* "KEY=VALUE", for this run alone. */
    uint64_t timeout_ms;            /* Then it is interrupted. */
};

/* Something that the code showed. A form that it lacks is empty. */
struct bothy_code_value {
    bool last; /* It is the last expression's. */
    const char *text, *html, *markdown, *latex, *svg, *json;
    const void *png, *jpeg;
    size_t png_size, jpeg_size;
    const char *const *columns;     /* Of a table. */
    const char *const *const *rows; /* Its first, each a list of cells. */
    uint64_t row_count;
};

/* Either output or a value. */
struct bothy_code_event {
    const char *stream; /* "stdout", "stderr", or "" for a value */
    const char *output;
    size_t output_size;
    const struct bothy_code_value *value;
};
typedef int bothy_code_fn(void *context, const struct bothy_code_event *event); /* Anything but 0 interrupts it. */

struct bothy_code_result {
    const char *error_name, *error_message, *traceback; /* Empty if it succeeded. */
    uint32_t run_count;
    bool timed_out;
};

/* `options`, `on_event` and `name` may be NULL, and so may `name` of the last two, for Python's own. */
const struct bothy_code_result *bothy_code_run(struct bothy *client, const char *workspace, const char *code,
                                               const struct bothy_code_options *options, bothy_code_fn *on_event,
                                               void *context, struct bothy_error *error);
const struct bothy_context *bothy_code_create(struct bothy *client, const char *workspace, const char *name,
                                              const struct bothy_context_options *options, struct bothy_error *error);
const struct bothy_context_list *bothy_code_list(struct bothy *client, const char *workspace,
                                                 struct bothy_error *error);
int bothy_code_interrupt(struct bothy *client, const char *workspace, const char *name, struct bothy_error *error);
int bothy_code_delete(struct bothy *client, const char *workspace, const char *name, struct bothy_error *error);

/* ---- The browser, in a workspace whose image has Chromium ---- */

struct bothy_devtools {
    const char *url; /* wss:, with its secret. */
    const char *share_id;
    int64_t expire_time_us;
};

struct bothy_screenshot_options {
    size_t size;
    uint32_t width_pixels, height_pixels; /* Default 1280 by 720. */
    bool full_page;
    const char *wait_for; /* A CSS selector. */
    uint64_t timeout_ms;  /* Default 30 seconds. */
};

struct bothy_screenshot {
    const void *png;
    size_t png_size;
    const char *url, *title;
    uint32_t status;
    const char *const *errors; /* Of its console, its scripts and its requests. */
};

/* A lifetime of 0 is 24 hours. `options` may be NULL. */
const struct bothy_devtools *bothy_browser_open(struct bothy *client, const char *workspace, uint64_t lifetime_ms,
                                                struct bothy_error *error);
const struct bothy_screenshot *bothy_browser_screenshot(struct bothy *client, const char *workspace, const char *url,
                                                        const struct bothy_screenshot_options *options,
                                                        struct bothy_error *error);

/* ---- Share links: each opens one private route ---- */

struct bothy_share_options {
    size_t size;
    const char *route;    /* A route's name, in place of the port. */
    const char *path;     /* Where it leads. Default "/". */
    const char *note;     /* What it is for. */
    uint64_t lifetime_ms; /* Default 24 hours, at most 90 days. */
};

struct bothy_share {
    const char *id;
    const char *url; /* With its secret only from the call that makes it. */
    const char *workspace_id, *principal, *note;
    int64_t create_time_us, expire_time_us;
};

struct bothy_share_list {
    size_t count;
    const struct bothy_share *const *items;
};

/* `options` may be NULL. */
const struct bothy_share *bothy_share_create(struct bothy *client, const char *workspace, uint32_t port,
                                             const struct bothy_share_options *options, struct bothy_error *error);
const struct bothy_share_list *bothy_share_list(struct bothy *client, const char *workspace, struct bothy_error *error);
/* By its id, or the link itself. */
const struct bothy_revocation *bothy_share_revoke(struct bothy *client, const char *share, struct bothy_error *error);

/* ---- The access log of the tenant's routes ---- */

struct bothy_visit_query {
    size_t size;
    const char *page_token;             /* The last page's `next_page_token`. */
    const char *workspace, *route;      /* Each that is set must be the visit's. */
    int64_t start_time_us, end_time_us; /* Since 1970, UTC. The end is exclusive. */
    bool newest_first;
    const char *token_id; /* Likewise. */
    bool only_pages;
};

/* One request; or, with no `method`, the sum of `count` that came too fast to be listed. */
struct bothy_visit {
    const char *workspace, *workspace_id, *project, *route;
    const char *reason; /* If the edge answered instead of the app, or cut the response short. */
    const char *method, *path, *address, *user_agent, *token_id;
    int64_t time_us; /* Of its end. */
    uint64_t duration_ms, request_bytes, response_bytes;
    uint32_t port, status, count;
    bool page; /* A browser opened it as one. */
};

struct bothy_visit_page {
    size_t count; /* May be 0 before the last page. */
    const struct bothy_visit *const *items;
    const char *next_page_token; /* "" on the last. */
};

/* `query` may be NULL. */
const struct bothy_visit_page *bothy_visit_list(struct bothy *client, const struct bothy_visit_query *query,
                                                struct bothy_error *error);

/* ---- Egress: what workspaces may reach, and what they have tried to ---- */

/* The most that the policies beneath it can allow. */
struct bothy_egress_bound {
    size_t size;
    const char *const *allow; /* Default "public" and "project". With an empty list nothing passes. */
    const char *const *deny;
    const char *const *open;   /* The operator's alone: closed addresses that count as public. */
    uint64_t bytes_per_second; /* These two are for each workspace. */
    uint32_t connections;
    /* In a result: */
    const char *level;                    /* "operator", "tenant" or "project" */
    const char *const *unconfirmed_nodes; /* Each goes on as before until it reaches the scheduler again. */
};

struct bothy_egress_bound_list {
    size_t count;
    const struct bothy_egress_bound *const *items; /* From the top down. */
};

struct bothy_egress {
    const struct bothy_egress_policy *policy;
    const struct bothy_egress_bound *const *bounds;
};

const struct bothy_egress *bothy_egress_get(struct bothy *client, const char *workspace, struct bothy_error *error);
/* `change` is "add", "remove" or "replace". It applies to open connections too. Returns the whole policy. */
const struct bothy_egress_policy *bothy_egress_update(struct bothy *client, const char *workspace, const char *change,
                                                      const struct bothy_egress_policy *policy,
                                                      struct bothy_error *error);
/* With a NULL project these are of the whole tenant. A NULL bound is the default. */
const struct bothy_egress_bound_list *bothy_egress_get_bounds(struct bothy *client, const char *project,
                                                              struct bothy_error *error);
const struct bothy_egress_bound *bothy_egress_set_bound(struct bothy *client, const char *project,
                                                        const struct bothy_egress_bound *bound,
                                                        struct bothy_error *error);
/* It sends `admin_token`. */
const struct bothy_egress_bound *bothy_egress_set_operator_bound(struct bothy *client, const char *tenant,
                                                                 const struct bothy_egress_bound *bound,
                                                                 struct bothy_error *error);

/* One connection or refused name, or `count` that were alike. */
struct bothy_egress_decision {
    const char *workspace, *workspace_id, *project;
    const char *host, *address;
    const char *reason; /* "ALLOWED", or why not, such as "NOT_ALLOWED". */
    const char *message, *rule;
    const char *const *secrets; /* Those that were put on its requests. */
    int64_t time_us;            /* When it ended. */
    uint64_t duration_ms, sent_bytes, received_bytes;
    uint32_t port, count;
};

struct bothy_egress_query {
    size_t size;
    const char *page_token;             /* The last page's `next_page_token`. */
    const char *workspace, *project;    /* Each that is set must be the decision's. */
    int64_t start_time_us, end_time_us; /* Since 1970, UTC. The end is exclusive. */
    bool newest_first, only_denied;
};

struct bothy_egress_page {
    size_t count; /* May be 0 before the last page. */
    const struct bothy_egress_decision *const *items;
    const char *next_page_token; /* "" on the last. */
};

struct bothy_egress_suggestion {
    const char *const *allow;
    bool truncated; /* There were more than a policy can hold. */
};

const struct bothy_egress_page *
bothy_egress_list_decisions(struct bothy *client, const struct bothy_egress_query *query, struct bothy_error *error);
const struct bothy_egress_suggestion *bothy_egress_suggest(struct bothy *client, const struct bothy_egress_query *query,
                                                           struct bothy_error *error);

/* ---- Secrets: no call reads a value back ---- */

/* The HTTPS requests that get the secret in a header. */
struct bothy_secret_rule {
    size_t size;
    const char *host;                          /* With port 443, unless it names another. */
    const char *const *methods, *const *paths; /* Default all. A path may end in "*". */
    const char *header;                        /* Default "Authorization". */
    const char *format;                        /* Default "Bearer {}" for that header, and else "{}". */
    const char *basic_user;                    /* Instead of `format`: Basic authentication as this user. */
};

struct bothy_secret_options {
    size_t size;
    const char *project; /* For a list, by default every one; otherwise by default as for a new workspace. */
    /* Only for bothy_secret_set, which takes `rules` or else `exposed`: */
    const struct bothy_secret_rule *const *rules;
    const char *env; /* The variable that holds it, or its placeholder. Default its name in capitals. */
    bool exposed;    /* Workspaces get the value itself, and it is masked in their output. */
};

struct bothy_secret {
    const char *name, *tenant, *project, *env;
    const struct bothy_secret_rule *const *rules;
    const char *const *unconfirmed_nodes; /* As in a bothy_egress_bound. */
    int64_t create_time_us, update_time_us;
    uint32_t version;
    bool exposed;
};

struct bothy_secret_list {
    size_t count;
    const struct bothy_secret *const *items;
};

struct bothy_secret_deletion {
    const char *const *unconfirmed_nodes;
};

/* Makes it, or replaces all of it. */
const struct bothy_secret *bothy_secret_set(struct bothy *client, const char *name, const char *value,
                                            const struct bothy_secret_options *options, struct bothy_error *error);
const struct bothy_secret *bothy_secret_rotate(struct bothy *client, const char *name, const char *value,
                                               const struct bothy_secret_options *options, struct bothy_error *error);
const struct bothy_secret_list *bothy_secret_list(struct bothy *client, const struct bothy_secret_options *options,
                                                  struct bothy_error *error);
const struct bothy_secret_deletion *bothy_secret_delete(struct bothy *client, const char *name,
                                                        const struct bothy_secret_options *options,
                                                        struct bothy_error *error);

/* ---- Usage and cost ----
 * Money and quantities are decimal numbers in strings, such as "12.50". A month is written like "2026-12". */

struct bothy_usage_query {
    size_t size;
    const char *workspace, *project;
    int64_t start_time_us, end_time_us; /* Since 1970, UTC. The end is exclusive. Default all, until now. */
    const char *start_date, *end_date;  /* In their place: "2026-12-01", in the tenant's billing time zone. */
    const char *month;                  /* In place of all four. */
    const char *const *labels;          /* "KEY=VALUE" */
    const char *api_key;                /* Its id. */
    /* The rest is for an export only. */
    const char *period;          /* "second" (the default), "minute", "hour", "day" or "month" */
    const char *format;          /* "csv" (the default), "jsonl" or "focus" */
    const char *const *group_by; /* "tenant", "project", "workspace", "api_key" or "label:KEY" */
    const char *invoice;         /* In place of any time: what that invoice billed, */
    uint32_t line;               /* or only this line of it, from 1. */
    bool compress;               /* Each piece is then one zstd frame. */
};

/* Hands the file to `write`, in whole lines. `query` may be NULL. */
int bothy_usage_export(struct bothy *client, const struct bothy_usage_query *query, bothy_write_fn *write,
                       void *context, struct bothy_error *error);

struct bothy_cost_line {
    const char *plan, *meter, *quantity, *unit, *unit_price, *amount, *currency;
    uint32_t plan_version;
};

/* At list prices, and not rounded. */
struct bothy_cost {
    const char *amount, *currency;
    int64_t start_time_us, end_time_us;
    const struct bothy_cost_line *const *lines;
};

/* By default, of the present month so far. `query` may be NULL. */
const struct bothy_cost *bothy_usage_get_cost(struct bothy *client, const struct bothy_usage_query *query,
                                              struct bothy_error *error);

/* ---- Budgets ---- */

struct bothy_budget_options {
    size_t size;
    const char *project, *workspace; /* It covers what matches these and the labels; with none, the tenant. */
    const char *const *labels;       /* "KEY=VALUE" */
    const char *period;              /* "month" (the default), "day" or "total" */
    const uint32_t *alert_percents;  /* Ends with 0. Default 50 and 80. */
    bool hard;                       /* Once it is spent, what it covers does not run. */
};

struct bothy_budget_alert {
    uint32_t percent;
    int64_t time_us;
};

struct bothy_budget {
    const char *name, *tenant, *project, *workspace, *period;
    const char *const *labels;
    const char *amount, *spent, *currency;
    const uint32_t *alert_percents; /* Ends with 0. */
    const struct bothy_budget_alert *const *alerts;
    int64_t start_time_us, end_time_us; /* Of the present period. The end is 0 if it has none. */
    bool hard, holding, by_operator;
};

struct bothy_budget_list {
    size_t count;
    const struct bothy_budget *const *items;
};

/* Makes it, or replaces the one with that name. `options` may be NULL. */
const struct bothy_budget *bothy_budget_set(struct bothy *client, const char *name, const char *amount,
                                            const struct bothy_budget_options *options, struct bothy_error *error);
const struct bothy_budget_list *bothy_budget_list(struct bothy *client, struct bothy_error *error);
int bothy_budget_delete(struct bothy *client, const char *budget, struct bothy_error *error);

/* ---- Invoices ---- */

struct bothy_invoice_line {
    /* "usage", "allowance", "tier", "minimum", "credit", "overshoot", "correction" or "adjustment" */
    const char *kind;
    const char *description, *plan, *meter, *quantity, *unit, *unit_price, *amount;
    uint32_t plan_version;
    int64_t start_time_us, end_time_us;
};

struct bothy_party {
    const char *legal_name, *address, *tax_id;
};

/* Or a credit note, which has a `credited_invoice` and a negative total. */
struct bothy_invoice {
    const char *number, *tenant, *month, *time_zone, *currency, *total, *tax, *credited_invoice;
    const struct bothy_party *issuer, *customer;
    const struct bothy_invoice_line *const *lines; /* A list leaves them out. */
    int64_t start_time_us, end_time_us, issue_time_us;
};

struct bothy_invoice_list {
    size_t count;
    const struct bothy_invoice *const *items;
};

/* It may hold usage of the month, which will be a correction in the next. */
struct bothy_late_node {
    const char *node;
    int64_t delivered_time_us; /* 0 if it has sent nothing. */
};

struct bothy_closing {
    const struct bothy_late_node *const *late_nodes;
};

struct bothy_close_options {
    size_t size;
    bool dry_run; /* Issue nothing. The invoices have no numbers. */
};

/* bothy_json works on the invoice, which lasts until the callback returns: 0, or anything else to cancel the call. It
 * must make no call on the client. */
typedef int bothy_invoice_fn(void *context, const struct bothy_invoice *invoice);

/* For the operator. Repeated, it issues what is missing, and hands over all. `options` may be NULL. */
const struct bothy_closing *bothy_invoice_close(struct bothy *client, const char *month,
                                                const struct bothy_close_options *options, bothy_invoice_fn *on_invoice,
                                                void *context, struct bothy_error *error);
/* A NULL month is every one. */
const struct bothy_invoice_list *bothy_invoice_list(struct bothy *client, const char *month, struct bothy_error *error);
const struct bothy_invoice *bothy_invoice_get(struct bothy *client, const char *invoice, struct bothy_error *error);

struct bothy_document {
    const char *text;
};
/* As HTML; and a month's as CSV, with a total for each currency. */
const struct bothy_document *bothy_invoice_render(struct bothy *client, const char *invoice, struct bothy_error *error);
const struct bothy_document *bothy_invoice_summarize(struct bothy *client, const char *month,
                                                     struct bothy_error *error);

struct bothy_verification {
    const char *invoice, *currency, *total, *recomputed_total;
    const char *const *differences; /* A sentence for each line that differs. */
    uint64_t seconds;               /* Of workspaces, sandboxes and storage, that were read. */
    bool matches;
};

const struct bothy_verification *bothy_invoice_verify(struct bothy *client, const char *invoice,
                                                      struct bothy_error *error);
/* For the operator: issues a credit note. A NULL amount is all that is left of the invoice. */
const struct bothy_invoice *bothy_invoice_credit(struct bothy *client, const char *invoice, const char *amount,
                                                 const char *reason, struct bothy_error *error);

/* ---- Plans and accounts ---- */

struct bothy_tier {
    const char *above, *price;
};

struct bothy_price {
    const char *meter, *unit, *price, *allowance;
    const struct bothy_tier *const *tiers;
};

struct bothy_plan {
    const char *name, *effective, *currency, *description, *minimum, *credit;
    const char *source; /* Its YAML. */
    const struct bothy_price *const *prices;
    uint32_t version, decimals;
    bool is_private;
    bool created; /* By this call, rather than found. */
};

struct bothy_plan_list {
    size_t count;
    const struct bothy_plan *const *items;
};

struct bothy_quote {
    const char *plan, *currency, *total;
    const struct bothy_invoice_line *const *lines;
    bool current; /* It is the tenant's plan. */
};

struct bothy_quote_list {
    size_t count;
    const struct bothy_quote *const *items;
};

/* For the operator: adds a plan, or its next version. */
const struct bothy_plan *bothy_plan_create(struct bothy *client, const char *yaml, struct bothy_error *error);
const struct bothy_plan_list *bothy_plan_list(struct bothy *client, struct bothy_error *error); /* Every version. */
/* The tenant's usage of that month, or of the present one for NULL, under every plan. */
const struct bothy_quote_list *bothy_plan_compare(struct bothy *client, const char *month, struct bothy_error *error);

struct bothy_assignment {
    const char *plan, *start;
};

struct bothy_credit {
    const char *name, *amount, *remaining, *currency, *last_month;
    int64_t create_time_us;
};

struct bothy_account {
    const char *tenant, *legal_name, *address, *tax_id, *stripe_customer_id, *time_zone;
    const char *plan, *currency; /* Those in force now. */
    const struct bothy_assignment *const *assignments;
    const struct bothy_credit *const *credits;
};

/* What is NULL stays as it is, and what is "" is emptied. */
struct bothy_account_changes {
    size_t size;
    const char *legal_name, *address, *tax_id, *stripe_customer_id;
    const char *time_zone; /* "Europe/Berlin" */
};

const struct bothy_account *bothy_account_get(struct bothy *client, struct bothy_error *error);
/* These three are for the operator. */
const struct bothy_account *bothy_account_update(struct bothy *client, const char *tenant,
                                                 const struct bothy_account_changes *changes,
                                                 struct bothy_error *error);
/* `start` is a date or RFC 3339; NULL is now. */
const struct bothy_account *bothy_account_assign_plan(struct bothy *client, const char *tenant, const char *plan,
                                                      const char *start, struct bothy_error *error);
/* `last_month` is the last that may use it; NULL is any. */
const struct bothy_account *bothy_account_grant_credit(struct bothy *client, const char *tenant, const char *name,
                                                       const char *amount, const char *last_month,
                                                       struct bothy_error *error);

/* ---- Stripe ---- */

struct bothy_meter_event {
    const char *identifier, *tenant, *stripe_customer_id, *meter, *event_name;
    const char *state;   /* "pending", "sent", "rejected", "uncertain" or "expired" */
    const char *message; /* Why the last try failed. */
    uint64_t value;
    int64_t time_us, answer_time_us;
};

struct bothy_meter_event_page {
    size_t count;
    const struct bothy_meter_event *const *items;
    const char *next_page_token; /* Empty on the last. */
};

struct bothy_stripe_query {
    size_t size;
    const char *month; /* In UTC. Default the present one. */
    const char *page_token;
    bool only_unsent;
};

/* `query` may be NULL. */
const struct bothy_meter_event_page *bothy_stripe_list(struct bothy *client, const struct bothy_stripe_query *query,
                                                       struct bothy_error *error);

/* ---- Events ---- */

struct bothy_event_query {
    size_t size;
    const char *cursor;              /* Go on after the callback that got this one. Default now. */
    const char *project, *workspace; /* Only theirs. */
    bool from_start;                 /* With no cursor: start with the oldest event that is kept. */
    bool until_now;                  /* Return after the events so far, instead of waiting for more. */
};

struct bothy_event {
    const char *id;
    const char *type; /* Such as "workspace.running" or "tenant.suspended". More will be added. */
    const char *tenant, *project, *workspace, *workspace_id;
    const char *reason, *message; /* A stable word, if there is one, and a sentence. */
    uint32_t port;                /* Of a route. */
    int64_t time_us;
    const char *route, *volume, *budget, *node; /* Their names. */
    const char *image, *build, *release, *environment, *task;
};

/* `event` is NULL when only the cursor has moved, as it is the first time; otherwise bothy_json works on it. Both last
 * until the callback returns: 0, or anything else to cancel the watch. It must make no call on the client. */
typedef int bothy_event_fn(void *context, const struct bothy_event *event, const char *cursor);

/* Hands over each event once, in order. A stream that breaks is opened again at its cursor, for up to the client's
 * `timeout_ms`. Fails with CURSOR_EXPIRED rather than skip an event. `query` may be NULL. */
int bothy_event_watch(struct bothy *client, const struct bothy_event_query *query, bothy_event_fn *on_event,
                      void *context, struct bothy_error *error);

/* ---- Webhooks ---- */

struct bothy_webhook {
    const char *name, *tenant, *url;
    const char *const *types;
    const char *secret; /* Only from _create. */
    const char *cursor; /* The last event that it is done with. */
    const char *error;  /* Why the last try failed, or "". */
    uint32_t failure_count;
    uint64_t dropped_count;
    int64_t create_time_us, retry_time_us;
};

struct bothy_webhook_list {
    size_t count;
    const struct bothy_webhook *const *items;
};

/* `types` are such as "workspace.lost" or "budget.*"; NULL is all. */
const struct bothy_webhook *bothy_webhook_create(struct bothy *client, const char *name, const char *url,
                                                 const char *const *types, struct bothy_error *error);
const struct bothy_webhook_list *bothy_webhook_list(struct bothy *client, struct bothy_error *error);
int bothy_webhook_delete(struct bothy *client, const char *webhook, struct bothy_error *error);

/* ---- The audit log ---- */

struct bothy_audit_query {
    size_t size;
    const char *page_token;                             /* The last page's `next_page_token`. */
    int64_t start_time_us, end_time_us;                 /* Since 1970, UTC. The end is exclusive. */
    const char *principal, *token_id, *method, *result; /* Each that is set must equal the entry's. */
    const char *target;                                 /* Equal to any value of the entry's target. */
};

/* One call, or several refusals that were alike. */
struct bothy_audit_item {
    const char *id, *tenant, *principal, *token_id, *address, *edge;
    const char *method;        /* "WorkspaceService/Delete", or "preview" for a request to a route. */
    const char *const *target; /* "workspace=dev" */
    const char *result;        /* "OK", "STARTED", or the error's reason. */
    int64_t time_us, end_time_us;
    uint32_t count;
    bool by_operator;
};

struct bothy_audit_page {
    size_t count; /* May be 0 before the last page. */
    const struct bothy_audit_item *const *items;
    const char *next_page_token; /* "" on the last. */
};

/* Oldest first, and one page at a time, since a log has no bound. `query` may be NULL. */
const struct bothy_audit_page *bothy_audit_list(struct bothy *client, const struct bothy_audit_query *query,
                                                struct bothy_error *error);

/* ---- Principals: named people and agents ---- */

struct bothy_principal_options {
    size_t size;
    const char *role; /* Required: "admin", "developer", "reviewer" or "finance" */
    const char *kind; /* "person" or "agent" (the default). It cannot be updated. */
};

struct bothy_principal {
    const char *name, *kind, *role;
    const char *tenant; /* "" for one of the operator's. */
    int64_t create_time_us;
    bool created;                         /* By this call, rather than found. */
    const char *const *unconfirmed_edges; /* After an update: as in bothy_revocation. */
};

struct bothy_principal_list {
    size_t count;
    const struct bothy_principal *const *items;
};

struct bothy_revocation {
    /* Edges that did not confirm within a second. Each goes on as before until it reaches the scheduler again. */
    const char *const *unconfirmed_edges;
    uint32_t revoked_count; /* From bothy_token_revoke: the token, and those minted from it. */
};

const struct bothy_principal *bothy_principal_create(struct bothy *client, const char *name,
                                                     const struct bothy_principal_options *options,
                                                     struct bothy_error *error);
const struct bothy_principal_list *bothy_principal_list(struct bothy *client, struct bothy_error *error);
/* The new role holds for the tokens that it has, too. */
const struct bothy_principal *bothy_principal_update(struct bothy *client, const char *name,
                                                     const struct bothy_principal_options *options,
                                                     struct bothy_error *error);
/* Revokes its tokens too. */
const struct bothy_revocation *bothy_principal_delete(struct bothy *client, const char *name,
                                                      struct bothy_error *error);

/* ---- Tokens: API keys, and the short-lived tokens that are minted from them ---- */

struct bothy_token_options {
    size_t size;
    const char *tenant;    /* Acts for this one, in this call alone. */
    const char *name;      /* What it is for. */
    const char *principal; /* Default `admin`; for an operator's key, `operator`. */
    uint64_t lifetime_ms;  /* Default for ever. */
    bool operator_key;     /* Make one, with `admin_token`. */
};

/* A limit that is NULL is that of the token which mints. An empty one is refused, rather than taken for none. */
struct bothy_mint_options {
    size_t size;
    const char *name;
    uint64_t lifetime_ms;       /* Default 15 minutes, at most 24 hours. */
    const char *const *methods; /* "ProcessService/Run", with a star for all of a service's; "preview" for routes. */
    const char *project, *workspace;
    bool lasting; /* Instead of a lifetime: as long as `workspace`. The same request gives the same token. */
};

struct bothy_token_filter {
    size_t size;
    const char *principal;
    const char *prefix; /* How the secret, or the id, starts. */
};

struct bothy_token {
    const char *route; /* If it is a share link: the only one that it opens. */
    const char *id, *tenant, *name;
    const char *secret; /* Only from the call that makes it. */
    const char *prefix, *principal, *role;
    int64_t create_time_us, expire_time_us; /* 0 for never. */
    bool by_operator;                       /* The principal is one of the operator's. */
    const char *parent_id;                  /* What it was minted from. "" for an API key. */
    const char *const *methods;             /* A minted token's limits, each empty if there is none. */
    const char *project, *workspace_id;
    const char *task; /* Whose token or review link it is. */
    bool review;
};

struct bothy_token_list {
    size_t count;
    const struct bothy_token *const *items;
};

/* `options` and `filter` may be NULL. */
const struct bothy_token *bothy_token_create(struct bothy *client, const struct bothy_token_options *options,
                                             struct bothy_error *error);
/* Makes a token that can do no more than the client's, and ends when that one does. */
const struct bothy_token *bothy_token_mint(struct bothy *client, const struct bothy_mint_options *options,
                                           struct bothy_error *error);
const struct bothy_token *bothy_token_identify(struct bothy *client, struct bothy_error *error); /* The client's. */
const struct bothy_token_list *bothy_token_list(struct bothy *client, const struct bothy_token_filter *filter,
                                                struct bothy_error *error);
/* `token` is an id, a prefix or a whole secret. Ends those minted from it too, and their open calls. */
const struct bothy_revocation *bothy_token_revoke(struct bothy *client, const char *token, struct bothy_error *error);

/* ---- Tenants and nodes: these send `admin_token` ---- */

/* What a tenant may have at once. Zero is no limit. To use a copy of a result's as an option, set its `size`. */
struct bothy_quota {
    size_t size;
    uint32_t workspaces, sandboxes;
    uint64_t cpu_millicores, memory_bytes, disk_bytes; /* The limits of its containers, added up. */
    uint32_t creates_per_second, requests_per_second;
};

struct bothy_tenant_options {
    size_t size;
    const char *name;        /* Made up, if there is an external id. */
    const char *external_id; /* What your own product calls this customer. */
    const struct bothy_quota *quota;
    bool create_key; /* Also make an API key for its `admin`. */
};

struct bothy_tenant_filter {
    size_t size;
    const char *external_id;
};

struct bothy_suspension {
    size_t size;
    const char *message; /* For the tenant to read. */
    bool over_budget;    /* Refuse with OVER_BUDGET, rather than TENANT_SUSPENDED. */
};

struct bothy_tenant {
    const char *name, *external_id;
    const char *state; /* "active", "suspended" or "unknown" */
    const char *state_message;
    const struct bothy_quota *quota, *used;
    int64_t create_time_us;
    bool created;                         /* By this call, rather than found. */
    const struct bothy_token *key;        /* With its secret, after `create_key`. Otherwise NULL. */
    const char *const *unconfirmed_edges; /* After a suspension: as in bothy_revocation. */
    bool over_budget;                     /* It is suspended for that. */
};

struct bothy_tenant_list {
    size_t count;
    const struct bothy_tenant *const *items;
};

/* Repeated, it gives the same tenant and the same key. */
const struct bothy_tenant *bothy_tenant_create(struct bothy *client, const struct bothy_tenant_options *options,
                                               struct bothy_error *error);
/* With a NULL `tenant` it needs no operator's key, and gives the client's own. */
const struct bothy_tenant *bothy_tenant_get(struct bothy *client, const char *tenant, struct bothy_error *error);
/* `filter` may be NULL. */
const struct bothy_tenant_list *bothy_tenant_list(struct bothy *client, const struct bothy_tenant_filter *filter,
                                                  struct bothy_error *error);
/* Replaces the whole quota. What exists already stays, even above it. */
const struct bothy_tenant *bothy_tenant_update(struct bothy *client, const char *tenant,
                                               const struct bothy_quota *quota, struct bothy_error *error);
/* Refuses its tokens and routes, and stops its workspaces. `options` may be NULL. */
const struct bothy_tenant *bothy_tenant_suspend(struct bothy *client, const char *tenant,
                                                const struct bothy_suspension *options, struct bothy_error *error);
const struct bothy_tenant *bothy_tenant_resume(struct bothy *client, const char *tenant, struct bothy_error *error);
/* Deletes all that it has but its usage and audit entries. Its name is never given out again. */
const struct bothy_revocation *bothy_tenant_delete(struct bothy *client, const char *tenant, struct bothy_error *error);

/* ---- For the operator: nodes ---- */

struct bothy_node {
    const char *name;
    const char *state; /* "ready", "unreachable", "invited", "revoked" or "unknown" */
    uint32_t cpu_millicores, cpu_reserved_millicores;
    uint64_t memory_bytes, memory_reserved_bytes;
    uint32_t workspace_count, sandbox_count;
    const char *const *images, *const *labels;
    const char *tenant;  /* That it is dedicated to, or "". */
    const char *refusal; /* Why it takes nothing new, or "". */
    const char *public_key, *version;
    uint32_t volume_count;
    bool cordoned, draining, drained;
};

struct bothy_node_list {
    size_t count;
    const struct bothy_node *const *items;
};

struct bothy_node_options {
    size_t size;
    const char *const *labels;        /* "KEY=VALUE", added or replaced. */
    const char *dedicate_to;          /* A tenant's name. */
    const char *const *remove_labels; /* These two are only for _update. */
    bool open_to_all;                 /* Open it to every tenant again. */
    uint64_t lifetime_ms;             /* Of an invitation. Default an hour. */
};

struct bothy_invitation {
    const char *secret; /* A token that is good for one bothy_node_join. */
    int64_t expire_time_us;
};

/* What a node's configuration needs. */
struct bothy_membership {
    const char *name, *scheduler_key, *billing_key;
    const char *const *scheduler_addresses, *const *billing_addresses;
};

const struct bothy_node_list *bothy_node_list(struct bothy *client, struct bothy_error *error);
const struct bothy_node *bothy_node_get(struct bothy *client, const char *node, struct bothy_error *error);
const struct bothy_node *bothy_node_update(struct bothy *client, const char *node,
                                           const struct bothy_node_options *options, struct bothy_error *error);
const struct bothy_node *bothy_node_cordon(struct bothy *client, const char *node, struct bothy_error *error);
const struct bothy_node *bothy_node_uncordon(struct bothy *client, const char *node, struct bothy_error *error);
/* Only begins it: see `drained`. */
const struct bothy_node *bothy_node_drain(struct bothy *client, const char *node, struct bothy_error *error);
const struct bothy_invitation *bothy_node_invite(struct bothy *client, const char *node,
                                                 const struct bothy_node_options *options, struct bothy_error *error);
/* With an invitation's secret as the client's `admin_token`. */
const struct bothy_membership *bothy_node_join(struct bothy *client, const char *public_key, struct bothy_error *error);
const struct bothy_node *bothy_node_rotate_key(struct bothy *client, const char *node, struct bothy_error *error);
const struct bothy_node *bothy_node_revoke(struct bothy *client, const char *node, struct bothy_error *error);
int bothy_node_delete(struct bothy *client, const char *node, struct bothy_error *error);

/* ---- For the operator: the cluster as a whole ---- */

/* Something that waits for a node. */
struct bothy_wait {
    const char *kind; /* "workspace" or "sandbox", for a request; "restart" or "drain", for a move; or "unknown" */
    const char *tenant, *name, *node, *message;
    const char *const *node_reasons; /* "NODE=why it does not go there" */
    uint32_t cpu_millicores, position;
    uint64_t memory_bytes;
    int64_t deadline_time_us;
};

struct bothy_explanation {
    const struct bothy_wait *const *waits; /* Up to 200, and then NULL. */
    uint32_t total_count;
};

struct bothy_restoration {
    uint64_t restored_count, kept_count; /* Of records. */
    int64_t backup_time_us;
};

struct bothy_collection {
    uint64_t removed_count, removed_bytes, needed_bytes, spared_bytes;
};

/* `name` is a workspace's, a volume's or a node's; or NULL for all. */
const struct bothy_explanation *bothy_cluster_explain(struct bothy *client, const char *name,
                                                      struct bothy_error *error);
const struct bothy_copied *bothy_cluster_backup(struct bothy *client, const struct bothy_sink *sink,
                                                struct bothy_error *error);
const struct bothy_restoration *bothy_cluster_restore(struct bothy *client, const struct bothy_source *source,
                                                      struct bothy_error *error);
const struct bothy_collection *bothy_cluster_collect(struct bothy *client, bool dry_run, struct bothy_error *error);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
