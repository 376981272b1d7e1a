/* A tool: one row says what a model is told of it, what it takes, and what it does. */
#pragma once

#include "common/base/text.h"
#include "edge/errand/errand.h"
#include "proto/json.h"

enum parameter_type { TAKES_TEXT, TAKES_NUMBER, TAKES_FLAG, TAKES_TEXTS, TAKES_TEXT_MAP };

struct parameter {
    const char *name;
    enum parameter_type type;
    const char *description;
    bool is_required;
};

#define PARAMETERS(...) ((const struct parameter[]){ __VA_ARGS__, { 0 } })
/* clang-format off */
#define WORKSPACE_PARAMETER { "workspace", TAKES_TEXT, "The workspace's name.", true }
/* clang-format on */

/* One use of a tool. Its arguments have been checked against its parameters. */
struct use {
    struct errand *errand;
    json_t *arguments;
    const char *workspace;
    struct buf text;  /* For the model: any bytes. It is shown after a failure too. */
    json_t *pictures; /* An array of content. */
    struct err err;
};

enum tool_effect { ONLY_READS, ONLY_ADDS, MAY_DESTROY };

struct tool {
    const char *name, *description;
    const struct parameter *parameters;
    enum method_id method; /* It is listed for a token that may call this. */
    enum tool_effect effect;
    int (*run)(struct use *use);
};

/* Each ends with a zeroed row. */
extern const struct tool workspace_tools[], command_tools[], file_tools[], code_tools[], task_tools[], review_tools[];

json_t *tool_describe(const struct tool *tool);
/* A failure is a result too, so that the model reads it. `arguments` may be NULL. */
json_t *tool_use(const struct tool *tool, struct errand *errand, json_t *arguments);

/* ---- For the tools ---- */

#define ARGUMENT(use, name) json_object_get((use)->arguments, name) /* For json_pack's "O*". */
const char *use_text(const struct use *use, const char *name, const char *fallback);
uint64_t use_number(const struct use *use, const char *name, uint64_t fallback);
json_t *use_duration(const struct use *use, const char *name, uint64_t unit_s); /* NULL if it was not given. */
bool use_flag(const struct use *use, const char *name);
void use_add_picture(struct use *use, const char *media_type, struct slice bytes);

/* ASK(use, WORKSPACE_GET, "{ss}", "workspace", name) gives a response for message_free, or NULL. */
#define ASK(use, method, ...) errand_ask((use)->errand, METHOD_##method, json_pack(__VA_ARGS__), &(use)->err)
#define TELL(use, method, ...) errand_tell((use)->errand, METHOD_##method, json_pack(__VA_ARGS__), &(use)->err)
#define SAY(use, ...) buf_printf(&(use)->text, __VA_ARGS__)
void say_word(struct use *use, const ProtobufCEnumDescriptor *words, int value); /* "running" */

/* tasks.c */
/* clang-format off */
#define TASK_PARAMETER { "task", TAKES_TEXT, "Its id. Default the task whose token this is." }
/* clang-format on */
void say_task(struct use *use, const Bothy__V1__Task *task);
