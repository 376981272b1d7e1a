/* The one error type. Programs match the reason; people read the sentence, which names the cause and the remedy.
 * A function that can fail takes `struct err *err` last and returns -1 (or NULL) with it filled. Pass an error
 * upward and log it once, at the top. */
#pragma once

/* gRPC's status codes, with gRPC's numbers. */
enum err_code {
    CODE_OK = 0,
    CODE_CANCELED = 1,
    CODE_UNKNOWN = 2,
    CODE_INVALID_ARGUMENT = 3,
    CODE_DEADLINE_EXCEEDED = 4,
    CODE_NOT_FOUND = 5,
    CODE_ALREADY_EXISTS = 6,
    CODE_PERMISSION_DENIED = 7,
    CODE_RESOURCE_EXHAUSTED = 8,
    CODE_FAILED_PRECONDITION = 9,
    CODE_ABORTED = 10,
    CODE_OUT_OF_RANGE = 11,
    CODE_UNIMPLEMENTED = 12,
    CODE_INTERNAL = 13,
    CODE_UNAVAILABLE = 14,
    CODE_DATA_LOSS = 15,
    CODE_UNAUTHENTICATED = 16,
};

/* Clients see these names, never the numbers: add reasons, but rename none. The first reason of each code stands in
 * for any that a newer peer sends. docs/api.md lists them. */
#define ERR_REASONS(X) \
    X(INTERNAL, INTERNAL) \
    X(CANCELED, CANCELED) \
    X(INVALID_ARGUMENT, INVALID_ARGUMENT) \
    X(MALFORMED, INVALID_ARGUMENT) \
    X(BAD_ARCHIVE, INVALID_ARGUMENT) \
    X(IDEMPOTENCY_KEY_REUSED, INVALID_ARGUMENT) \
    X(DEADLINE_EXCEEDED, DEADLINE_EXCEEDED) \
    X(CLIENT_TOO_SLOW, DEADLINE_EXCEEDED) \
    X(NOT_FOUND, NOT_FOUND) \
    X(TENANT_NOT_FOUND, NOT_FOUND) \
    X(PROJECT_NOT_FOUND, NOT_FOUND) \
    X(PRINCIPAL_NOT_FOUND, NOT_FOUND) \
    X(TOKEN_NOT_FOUND, NOT_FOUND) \
    X(WORKSPACE_NOT_FOUND, NOT_FOUND) \
    X(IMAGE_NOT_FOUND, NOT_FOUND) \
    X(ROUTE_NOT_FOUND, NOT_FOUND) \
    X(SHARE_NOT_FOUND, NOT_FOUND) \
    X(FILE_NOT_FOUND, NOT_FOUND) \
    X(USER_NOT_FOUND, NOT_FOUND) \
    X(PROCESS_NOT_FOUND, NOT_FOUND) \
    X(SERVICE_NOT_FOUND, NOT_FOUND) \
    X(CONTEXT_NOT_FOUND, NOT_FOUND) \
    X(SNAPSHOT_NOT_FOUND, NOT_FOUND) \
    X(VOLUME_NOT_FOUND, NOT_FOUND) \
    X(SECRET_NOT_FOUND, NOT_FOUND) \
    X(PLAN_NOT_FOUND, NOT_FOUND) \
    X(BUDGET_NOT_FOUND, NOT_FOUND) \
    X(INVOICE_NOT_FOUND, NOT_FOUND) \
    X(NODE_NOT_FOUND, NOT_FOUND) \
    X(WEBHOOK_NOT_FOUND, NOT_FOUND) \
    X(BLOB_NOT_FOUND, NOT_FOUND) \
    X(BUILD_NOT_FOUND, NOT_FOUND) \
    X(TRIGGER_NOT_FOUND, NOT_FOUND) \
    X(ENVIRONMENT_NOT_FOUND, NOT_FOUND) \
    X(RELEASE_NOT_FOUND, NOT_FOUND) \
    X(TASK_NOT_FOUND, NOT_FOUND) \
    X(REVIEW_NOT_FOUND, NOT_FOUND) \
    X(COMMENT_NOT_FOUND, NOT_FOUND) \
    X(COMMAND_NOT_FOUND, NOT_FOUND) \
    X(ALREADY_EXISTS, ALREADY_EXISTS) \
    X(FILE_EXISTS, ALREADY_EXISTS) \
    X(PERMISSION_DENIED, PERMISSION_DENIED) \
    X(TENANT_SUSPENDED, PERMISSION_DENIED) \
    X(OVER_BUDGET, PERMISSION_DENIED) \
    X(CROSS_ORIGIN, PERMISSION_DENIED) \
    X(FILE_ACCESS_DENIED, PERMISSION_DENIED) \
    X(RESOURCE_EXHAUSTED, RESOURCE_EXHAUSTED) \
    X(TOO_BIG, RESOURCE_EXHAUSTED) \
    X(NO_CAPACITY, RESOURCE_EXHAUSTED) \
    X(QUOTA_EXCEEDED, RESOURCE_EXHAUSTED) \
    X(RATE_LIMITED, RESOURCE_EXHAUSTED) \
    X(CPU_TIME_EXCEEDED, RESOURCE_EXHAUSTED) \
    X(OUT_OF_MEMORY, RESOURCE_EXHAUSTED) \
    X(DISK_FULL, RESOURCE_EXHAUSTED) \
    X(SHM_FULL, RESOURCE_EXHAUSTED) \
    X(TOO_MANY_PROCESSES, RESOURCE_EXHAUSTED) \
    X(FAILED_PRECONDITION, FAILED_PRECONDITION) \
    X(WORKSPACE_NOT_RUNNING, FAILED_PRECONDITION) \
    X(COMMAND_NOT_EXECUTABLE, FAILED_PRECONDITION) \
    X(PROCESS_ENDED, FAILED_PRECONDITION) \
    X(SERVICE_FAILED, FAILED_PRECONDITION) \
    X(NOT_A_DIRECTORY, FAILED_PRECONDITION) \
    X(IS_A_DIRECTORY, FAILED_PRECONDITION) \
    X(DIRECTORY_NOT_EMPTY, FAILED_PRECONDITION) \
    X(VOLUME_IN_USE, FAILED_PRECONDITION) \
    X(DOMAIN_NOT_PROVED, FAILED_PRECONDITION) \
    X(STEP_FAILED, FAILED_PRECONDITION) \
    X(NOT_REPRODUCIBLE, FAILED_PRECONDITION) \
    X(RULE_NOT_MET, FAILED_PRECONDITION) \
    X(TASK_NOT_RUNNING, FAILED_PRECONDITION) \
    X(TASK_BLOCKED, FAILED_PRECONDITION) \
    X(MONTH_CLOSED, FAILED_PRECONDITION) \
    X(IMAGE_MISMATCH, FAILED_PRECONDITION) \
    X(UNSUPPORTED_MACHINE, FAILED_PRECONDITION) \
    X(UNSUPPORTED_VERSION, FAILED_PRECONDITION) \
    X(UNTRUSTED_CERTIFICATE, FAILED_PRECONDITION) \
    X(ADDRESS_IN_USE, FAILED_PRECONDITION) \
    X(ABORTED, ABORTED) \
    X(OUT_OF_RANGE, OUT_OF_RANGE) \
    X(CURSOR_EXPIRED, OUT_OF_RANGE) \
    X(UNIMPLEMENTED, UNIMPLEMENTED) \
    X(UNAVAILABLE, UNAVAILABLE) \
    X(NOTHING_LISTENS, UNAVAILABLE) \
    X(WORKSPACE_WAKING, UNAVAILABLE) \
    X(WORKSPACE_MOVING, UNAVAILABLE) \
    X(BAD_APP_RESPONSE, UNAVAILABLE) \
    X(DATA_LOSS, DATA_LOSS) \
    X(UNAUTHENTICATED, UNAUTHENTICATED) \
    X(TOKEN_EXPIRED, UNAUTHENTICATED) \
    X(TOKEN_REVOKED, UNAUTHENTICATED)

enum err_reason {
    ERR_NONE, /* A zeroed struct err holds no error. */
#define X(reason, code) ERR_##reason,
    ERR_REASONS(X)
#undef X
        ERR_REASON_COUNT
};

struct err {
    enum err_reason reason;
    char text[504]; /* "cannot open cpu.stat: Permission denied". One line of valid UTF-8, no final full stop. */
    unsigned retry_after_ms; /* When it is worth trying again; 0 if that is not known. Set it after err_set. */
};

/* Fills *err, adds the text of errnum as the cause unless it is 0, and returns -1. The arguments may point into *err,
 * and may hold any bytes: control characters and invalid UTF-8 become '?'. */
void err_fill(struct err *err, enum err_reason reason, int errnum, const char *fmt, ...)
    __attribute__((format(printf, 4, 5)));
/* A macro, so that compilers and analysers see the -1. */
#define err_set(...) (err_fill(__VA_ARGS__), err_failed())
static inline int err_failed(void) { return -1; }

/* Puts "context: " before the sentence, keeps the reason, and returns -1. */
#define err_wrap(err, ...) (err_prefix(err, __VA_ARGS__), err_failed())
void err_prefix(struct err *err, const char *fmt, ...) __attribute__((format(printf, 2, 3)));

enum err_code err_code(enum err_reason reason);
const char *err_code_name(enum err_code code);       /* As Connect spells it: "not_found". */
const char *err_reason_name(enum err_reason reason); /* "OUT_OF_MEMORY"; "" for ERR_NONE. */
/* The reason with that name; failing that, the general one for the code. Never ERR_NONE. */
enum err_reason err_reason_from_wire(const char *name, int code);
