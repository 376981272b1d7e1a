#include "scheduler/worker/read/dockerfile.h"

#include "common/base/text.h"

#include <ctype.h>
#include <jansson.h>
#include <strings.h>

#define BLANKS " \t"
#define refuse(err, ...) err_set(err, ERR_INVALID_ARGUMENT, 0, __VA_ARGS__)

static const char *const verbs[] = {
#define X(name) #name,
    DOCKERFILE_VERBS(X)
#undef X
};

struct reader {
    struct dockerfile *file;
    char *rest;
    size_t line, word_count;
    bool has_stage;
};

static char *keep(struct reader *reader, const char *text, size_t len) {
    return pool_keep(&reader->file->pool, mem_copy(text, len));
}

/* ---- Lines ---- */

/* Without the white space at its end. NULL after the last. */
static char *next_line(struct reader *reader) {
    char *line = reader->rest;
    if (!*line) return NULL;
    char *end = line + strcspn(line, "\r\n");
    reader->rest = end + (*end == '\r');
    reader->rest += *reader->rest == '\n';
    reader->line++;
    while (end > line && strchr(BLANKS, end[-1])) end--;
    *end = '\0';
    return line;
}

static bool says_nothing(const char *line) { return strchr("#", line[strspn(line, BLANKS)]); }

/* Returns false once the directives are over. */
static bool take_directive(struct reader *reader, const char *line) {
    char key[16], value[2];
    if (sscanf(line, " # %15[a-zA-Z] = %1s", key, value) != 2) return false;
    if (strcasecmp(key, "escape") == 0 && *value == '`') reader->file->escape = '`';
    return strcasecmp(key, "escape") == 0 || strcasecmp(key, "syntax") == 0 || strcasecmp(key, "check") == 0;
}

static char *join_lines(struct reader *reader, const char *line) {
    scoped(buf_free) struct buf text = { 0 };
    for (line += strspn(line, BLANKS); line;) {
        size_t len = strlen(line);
        bool goes_on = line[len - 1] == reader->file->escape;
        buf_append(&text, slice_of(line, len - goes_on));
        do line = goes_on ? next_line(reader) : NULL;
        while (line && says_nothing(line));
    }
    return keep(reader, buf_cstr(&text), text.len);
}

/* ---- Instructions ---- */

static const char **find_option(struct instruction *instruction, const char *name) {
    bool copies = instruction->verb == VERB_COPY || instruction->verb == VERB_ADD;
    if (copies && text_equal(name, "chown")) return &instruction->chown;
    if (copies && text_equal(name, "chmod")) return &instruction->chmod;
    if (instruction->verb == VERB_COPY && text_equal(name, "from")) return &instruction->from;
    return instruction->verb == VERB_FROM && text_equal(name, "platform") ? &instruction->platform : NULL;
}

/* Returns what follows them. */
static const char *read_options(struct reader *reader, struct instruction *instruction, const char *rest,
                                struct err *err) {
    while (text_after(rest += strspn(rest, BLANKS), "--")) {
        size_t len = strcspn(rest, BLANKS), name_len = strcspn(rest, BLANKS "=");
        const char *name = keep(reader, rest + 2, name_len - 2), **value = find_option(instruction, name);
        if (!value || name_len + 1 >= len) {
            (void)refuse(err, "%s --%.40s %s", verbs[instruction->verb], name,
                         value ? "needs a value, after =" : "is not supported; remove it");
            return NULL;
        }
        *value = keep(reader, rest + name_len + 1, len - name_len - 1);
        rest += len;
    }
    return rest;
}

static bool read_json(struct reader *reader, struct instruction *instruction, const char *text) {
    json_auto_t *list = *text == '[' ? json_loads(text, 0, NULL) : NULL;
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!json_is_string(json_array_get(list, i))) return false;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *item = json_string_value(json_array_get(list, i));
        texts_add(&reader->file->pool, &instruction->words, keep(reader, item, strlen(item)));
    }
    return instruction->is_list = list;
}

static int refuse_here_document(struct texts words, struct err *err) {
    for (size_t i = 0; i < words.count; i++) {
        const char *rest = text_after(words.items[i] + strspn(words.items[i], "0123456789"), "<<");
        if (rest && isalpha((uint8_t)rest[strspn(rest, "-\"'")]))
            return refuse(err, "here-documents are not supported; put the text in a file, and COPY that");
    }
    return 0;
}

static int read_command(struct reader *reader, struct instruction *instruction, const char *text, struct err *err) {
    bool is_list = read_json(reader, instruction, text);
    if (instruction->verb == VERB_SHELL && !is_list)
        return refuse(err, "write SHELL as a list, like [\"/bin/bash\", \"-c\"]");
    if (!is_list) texts_add(&reader->file->pool, &instruction->words, text);
    if (!instruction->words.count && instruction->verb != VERB_CMD && instruction->verb != VERB_ENTRYPOINT)
        return refuse(err, "%s has an empty list", verbs[instruction->verb]);
    return is_list ? 0 : refuse_here_document(words_split(&reader->file->pool, text, reader->file->escape), err);
}

static int read_pairs(struct reader *reader, struct instruction *instruction, const char *text, struct texts words,
                      struct err *err) {
    struct pool *pool = &reader->file->pool;
    bool is_arg = instruction->verb == VERB_ARG;
    if (!is_arg && !strchr(words.items[0], '=') && words.count > 1) { /* The older form: a name, and all the rest. */
        text += strlen(words.items[0]);
        texts_add(pool, &instruction->words, words.items[0]);
        texts_add(pool, &instruction->words, text + strspn(text, BLANKS));
        return 0;
    }
    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i], *equals = strchr(word, '=');
        if (equals == word || (!equals && !is_arg)) return refuse(err, "\"%.80s\" is not NAME=VALUE", word);
        texts_add(pool, &instruction->words, keep(reader, word, strcspn(word, "=")));
        texts_add(pool, &instruction->words, equals ? equals + 1 : NULL);
    }
    return 0;
}

static int read_from(struct reader *reader, struct instruction *instruction, struct texts words, struct err *err) {
    if (words.count != 1 && (words.count != 3 || strcasecmp(words.items[1], "as") != 0))
        return refuse(err, "write FROM IMAGE, or FROM IMAGE AS NAME");
    reader->has_stage = true;
    texts_add(&reader->file->pool, &instruction->words, words.items[0]);
    if (words.count == 1) return 0;
    text_lower(words.items[2]);
    texts_add(&reader->file->pool, &instruction->words, words.items[2]);
    if (!isalpha((uint8_t)words.items[2][0])) return refuse(err, "a stage's name starts with a letter");
    for (const struct instruction *earlier = reader->file->instructions; earlier < instruction; earlier++)
        if (earlier->verb == VERB_FROM && earlier->words.count > 1 &&
            text_equal(earlier->words.items[1], words.items[2]))
            return refuse(err, "the stage on line %zu has that name already", earlier->line);
    return 0;
}

static int read_copy(struct reader *reader, struct instruction *instruction, const char *text, struct texts words,
                     struct err *err) {
    if (!read_json(reader, instruction, text)) instruction->words = words;
    words = instruction->words;
    if (words.count < 2) return refuse(err, "%s needs a source and a destination", verbs[instruction->verb]);
    for (size_t i = 0; i + 1 < words.count; i++)
        if (strstr(words.items[i], "://") || text_after(words.items[i], "git@"))
            return refuse(err, "%s takes only local files; fetch that one in a RUN", verbs[instruction->verb]);
    return refuse_here_document(words, err);
}

static int read_arguments(struct reader *reader, struct instruction *instruction, const char *text, struct err *err) {
    struct pool *pool = &reader->file->pool;
    enum verb verb = instruction->verb;
    if (!*text) return refuse(err, "%s needs something after it", verbs[verb]);
    if (verb == VERB_RUN || verb == VERB_CMD || verb == VERB_ENTRYPOINT || verb == VERB_SHELL)
        return read_command(reader, instruction, text, err);
    struct texts words = words_split(pool, text, reader->file->escape);
    if ((reader->word_count += words.count) > DOCKERFILE_WORDS_MAX)
        return refuse(err, "the file has over %d words outside its commands", DOCKERFILE_WORDS_MAX);
    if (verb == VERB_FROM) return read_from(reader, instruction, words, err);
    if (verb == VERB_COPY || verb == VERB_ADD) return read_copy(reader, instruction, text, words, err);
    if (verb == VERB_ENV || verb == VERB_LABEL || verb == VERB_ARG)
        return read_pairs(reader, instruction, text, words, err);
    if (verb == VERB_USER && words.count > 1) return refuse(err, "write USER NAME, or USER NAME:GROUP");
    verb == VERB_EXPOSE ? (void)(instruction->words = words) : texts_add(pool, &instruction->words, text);
    return 0;
}

/* So that a mistake shows before any step has run. */
static int check_words(const struct dockerfile *file, const struct instruction *instruction, struct err *err) {
    scoped(pool_free) struct pool pool = { 0 };
    enum verb verb = instruction->verb;
    if (verb == VERB_RUN || verb == VERB_CMD || verb == VERB_ENTRYPOINT || verb == VERB_SHELL) return 0;
    for (size_t i = 0; i < instruction->words.count; i++) {
        const char *word = instruction->words.items[i];
        if (word && !words_expand(&pool, word, &(struct lexicon){ file->escape }, err)) return -1;
    }
    return 0;
}

#define LISTED(name) " " #name

static int read_instruction(struct reader *reader, struct instruction *instruction, struct err *err) {
    const char *text = instruction->text;
    size_t len = strcspn(text, BLANKS), verb = 0;
    if (!text_is_utf8(slice_str(text))) return refuse(err, "it is not text in UTF-8; save it so");
    while (verb < COUNT_OF(verbs) && (strlen(verbs[verb]) != len || strncasecmp(text, verbs[verb], len) != 0)) verb++;
    if (verb == COUNT_OF(verbs))
        return refuse(err, "%.*s is not supported; the instructions are" DOCKERFILE_VERBS(LISTED),
                      (int)(len < 40 ? len : 40), text);
    instruction->verb = (enum verb)verb;
    if (!reader->has_stage && verb != VERB_FROM && verb != VERB_ARG)
        return refuse(err, "%s comes before the first FROM", verbs[verb]);
    const char *rest = read_options(reader, instruction, text + len, err);
    return !rest || read_arguments(reader, instruction, rest, err) < 0 ? -1
                                                                       : check_words(reader->file, instruction, err);
}

static int read_all(struct reader *reader, struct err *err) {
    struct dockerfile *file = reader->file;
    bool has_directives = true;
    for (const char *line; (line = next_line(reader));) {
        has_directives = has_directives && take_directive(reader, line);
        if (says_nothing(line)) continue;
        if (file->count == DOCKERFILE_INSTRUCTIONS_MAX)
            return refuse(err, "there are over %d instructions", DOCKERFILE_INSTRUCTIONS_MAX);
        struct instruction *instruction = &file->instructions[file->count++];
        *instruction =
            (struct instruction){ .line = reader->line, .from = "", .chown = "", .chmod = "", .platform = "" };
        instruction->text = join_lines(reader, line);
        if (read_instruction(reader, instruction, err) == 0) continue;
        reader->line = instruction->line;
        return -1;
    }
    return reader->has_stage ? 0 : refuse(err, "the file has no FROM");
}

struct dockerfile *dockerfile_read(const char *name, struct slice text, struct err *err) {
    scoped(dockerfile_free) struct dockerfile *file = mem_new(struct dockerfile);
    struct reader reader = { file };
    file->escape = '\\';
    reader.rest = keep(&reader, text.len ? (const char *)text.ptr : "", text.len) + text_mark_len(text);
    int rc = text.len && memchr(text.ptr, 0, text.len) ? refuse(err, "it is not text in UTF-8; save it so")
                                                       : read_all(&reader, err);
    if (rc < 0) err_prefix(err, "%s:%zu", name, reader.line ?: 1);
    return rc < 0 ? NULL : take_ptr(&file);
}

void dockerfile_free(struct dockerfile **dockerfile) {
    if (*dockerfile) pool_free(&(*dockerfile)->pool);
    free(take_ptr(dockerfile));
}
