#include "scheduler/worker/read/words.h"

#define NAME_CHARS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define DEPTH_MAX 16

struct texts words_split(struct pool *pool, const char *text, char escape) {
    struct texts words = { 0 };
    while (*(text += strspn(text, " \t"))) {
        const char *start = text;
        size_t depth = 0;
        for (char quote = 0; *text && (quote || depth || !strchr(" \t", *text)); text++) {
            if (*text == escape && quote != '\'' && text[1])
                text++;
            else if (quote)
                quote = (char)(*text == quote ? 0 : quote);
            else if (*text == '"' || *text == '\'')
                quote = *text;
            else
                depth += (size_t)(*text == '$' && text[1] == '{') - (depth && *text == '}');
        }
        texts_add(pool, &words, pool_keep(pool, mem_copy(start, (size_t)(text - start))));
    }
    return words;
}

struct expansion {
    const struct lexicon *lexicon;
    const char *at;
    int depth;
};

static int expand_until(struct expansion *expansion, char end, struct buf *out, struct err *err);

static const char *take_value(struct expansion *expansion) {
    scoped(drop_mem) char *name = mem_copy(expansion->at, strspn(expansion->at, NAME_CHARS));
    const struct lexicon *lexicon = expansion->lexicon;
    expansion->at += strlen(name);
    return lexicon->look_up ? lexicon->look_up(lexicon->ctx, name) : "";
}

static int expand_braces(struct expansion *expansion, struct buf *out, struct err *err) {
    const char *name = ++expansion->at, *value = take_value(expansion);
    int name_len = (int)(expansion->at - name);
    bool has_colon = *expansion->at == ':';
    char mark = *(expansion->at += has_colon);
    if (!name_len || !mark || !strchr(has_colon ? "-+?" : "-+?}", mark))
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "${%.40s is not supported; use ${NAME}, ${NAME:-X}, ${NAME:+X} or ${NAME:?X}", name);
    scoped(buf_free) struct buf other = { 0 };
    expansion->at++;
    if (mark != '}' && expand_until(expansion, '}', &other, err) < 0) return -1;
    bool is_set = value && (*value || !has_colon);
    if (mark == '?' && !is_set && expansion->lexicon->look_up)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "%.*s is not set: %.200s", name_len, name,
                       other.len ? buf_cstr(&other) : "give it a value");
    buf_append(out, is_set == (mark == '+') ? buf_slice(&other) : slice_str(is_set ? value : ""));
    return 0;
}

static int expand_next(struct expansion *expansion, char end, struct buf *out, struct err *err) {
    const char escape = expansion->lexicon->escape, *at = expansion->at++;
    bool is_quoted = end == '"';
    if (end != '\'' && *at == '$' && at[1] == '{') return expand_braces(expansion, out, err);
    if (end != '\'' && *at == '$' && strspn(at + 1, NAME_CHARS))
        return buf_append(out, slice_str(take_value(expansion) ?: "")), 0;
    if (end != '\'' && !is_quoted && (*at == '"' || *at == '\'')) return expand_until(expansion, *at, out, err);
    if (end != '\'' && *at == escape && at[1] && (!is_quoted || at[1] == '"' || at[1] == '$' || at[1] == escape))
        at = expansion->at++;
    buf_append(out, slice_of(at, 1));
    return 0;
}

static int expand_until(struct expansion *expansion, char end, struct buf *out, struct err *err) {
    if (++expansion->depth > DEPTH_MAX) return err_set(err, ERR_TOO_BIG, 0, "its variables are nested too deep");
    while (*expansion->at != end) {
        if (!*expansion->at) return err_set(err, ERR_INVALID_ARGUMENT, 0, "a closing %c is missing", end);
        if (expand_next(expansion, end, out, err) < 0) return -1;
        if (out->len > WORD_BYTES_MAX) return err_set(err, ERR_TOO_BIG, 0, "a value is over %zu bytes", WORD_BYTES_MAX);
    }
    expansion->at++;
    expansion->depth--;
    return 0;
}

char *words_expand(struct pool *pool, const char *word, const struct lexicon *lexicon, struct err *err) {
    scoped(buf_free) struct buf out = { 0 };
    if (expand_until(&(struct expansion){ lexicon, word }, '\0', &out, err) < 0) return NULL;
    return pool_keep(pool, mem_strdup(buf_cstr(&out)));
}
