#include "tools/cli/frame/complete.h"

#include "common/base/mem.h"
#include "common/base/text.h"
#include "tools/cli/frame/parse.h"

void complete_offer(struct buf *out, const char *typed, const char *word) {
    if (text_after(word, typed)) buf_printf(out, "%s\n", word);
}

static void offer_options(const struct command *command, const char *typed, struct buf *out) {
    const struct command_option *tables[] = { command->options, audience_options(command), common_options };
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const struct command_option *option = tables[i]; option && option->name; option++) {
            scoped(drop_mem) char *word = mem_printf("--%s", option->name);
            complete_offer(out, typed, word);
        }
    }
}

/* Of "NAME [SNAP]", the first is "NAME". One that ends in "..." stands for all the rest. */
static char *word_in_place(const struct command *command, size_t place) {
    const char *at = command->words ?: "";
    for (; place && *at && !memmem(at, strcspn(at, " "), "...", 3); place--) at += strcspn(at, " ") + !!strchr(at, ' ');
    at += strspn(at, "[");
    return *at ? mem_copy(at, strcspn(at, " [].")) : NULL;
}

/* What has been typed before the last word. */
struct progress {
    char *group;
    const struct command *command;
    const struct command_option *awaited; /* Its value comes next. */
    size_t word_count;
    bool is_past_options;
};

static bool extend_name(const struct command *const *commands, const char *word, struct progress *progress) {
    scoped(drop_mem) char *longer = mem_printf("%s%s%s", progress->group, progress->group[0] ? " " : "", word);
    bool is_known = false;
    for (; *commands && word[0]; commands++) {
        is_known |= command_in_group(*commands, longer);
        if (text_equal((*commands)->name, longer)) progress->command = *commands;
    }
    if (!is_known) return false;
    free(progress->group);
    progress->group = take_ptr(&longer);
    return true;
}

static void take_word(const struct command *const *commands, const char *word, struct progress *progress) {
    const struct command *command = progress->command;
    if (take_ptr(&progress->awaited)) return;
    if (word[0] == '-') {
        const struct command_option *option =
            command ? find_option(command, text_after(word, "--"), word[1] && !word[2] ? word[1] : '-') : NULL;
        progress->awaited = option && option->value ? option : NULL;
        progress->is_past_options |= text_equal(word, "--");
    } else if (progress->word_count || !extend_name(commands, word, progress)) {
        progress->word_count++;
        progress->is_past_options |= command && command->takes_argv && progress->word_count > command->words_max;
    }
}

char *complete_words(const struct command *const *commands, const char *const *words,
                     const struct command **ret_command, struct buf *out) {
    struct progress progress = { mem_strdup("") };
    words += words[0] && words[1] && text_equal(words[0], "help");
    for (; words[0] && words[1]; words++) take_word(commands, *words, &progress);
    const char *typed = *words ?: "";
    scoped(drop_words) char **next = next_words(commands, progress.group);
    free(progress.group);
    *ret_command = progress.command;
    if (progress.is_past_options) return NULL;
    if (progress.awaited)
        return mem_strdup(text_equal(progress.awaited->value, "NAME") ? progress.awaited->name
                                                                      : progress.awaited->value);
    if (typed[0] == '-' && progress.command) offer_options(progress.command, typed, out);
    if (typed[0] == '-') return NULL;
    for (char **word = next; *word && !progress.word_count; word++)
        if (**word) complete_offer(out, typed, *word);
    return progress.command ? word_in_place(progress.command, progress.word_count) : NULL;
}

/* Each falls back on the names of files. Bash cuts words at colons, so its line is cut again here. */
const char *complete_script(const char *shell) {
    if (text_equal(shell, "bash"))
        return "_bothy() {\n"
               "    local line=${COMP_LINE:0:COMP_POINT} words\n"
               "    read -ra words <<<\"$line\"\n"
               "    [[ $line != *[[:space:]] ]] || words+=('')\n"
               "    mapfile -t COMPREPLY < <(\"$1\" complete -- \"${words[@]:1}\" 2>/dev/null)\n"
               "    COMPREPLY=(\"${COMPREPLY[@]#\"${words[-1]%\"$2\"}\"}\")\n"
               "}\n"
               "complete -o default -F _bothy bothy\n";
    if (text_equal(shell, "zsh"))
        return "#compdef bothy\n"
               "_bothy() {\n"
               "    local -a found=(${(f)\"$(\"$words[1]\" complete -- \"${(@)words[2,CURRENT]}\" 2>/dev/null)\"})\n"
               "    compadd -a found || _files\n"
               "}\n"
               "if [[ $funcstack[1] == _bothy ]]; then _bothy \"$@\"; else compdef _bothy bothy; fi\n";
    if (text_equal(shell, "fish"))
        return "function __bothy_complete\n"
               "    set -l words (commandline -opc)\n"
               "    set -l typed (commandline -ct)\n"
               "    $words[1] complete -- $words[2..] \"$typed\" 2>/dev/null | string match -r '.+'; or "
               "__fish_complete_path \"$typed\"\n"
               "end\n"
               "complete -c bothy -f -a '(__bothy_complete)'\n";
    return NULL;
}
