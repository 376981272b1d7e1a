#include "edge/api/reflection.h"

#include "bothy/internal/v1/reflection.pb-c.h"
#include "common/base/map.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "proto/wire/message.h"

#include <assert.h>

typedef Bothy__Internal__V1__DescriptorFiles Files;
typedef Bothy__Internal__V1__DescriptorName Name;
typedef Bothy__Internal__V1__DescriptorOutline Outline;
typedef Bothy__Internal__V1__ReflectionAnswer Answer;
typedef Bothy__Internal__V1__ReflectionQuestion Question;
#define ABOUT(name) BOTHY__INTERNAL__V1__REFLECTION_QUESTION__ABOUT_##name
#define ANSWER(name) BOTHY__INTERNAL__V1__REFLECTION_ANSWER__ANSWER_##name

/* The FileDescriptorSet that protoc made of the public schema. */
__asm__(".pushsection .rodata\n"
        "api_descriptors:\n"
        ".incbin \"" API_DESCRIPTORS_FILE "\"\n"
        "api_descriptors_end:\n"
        ".popsection\n");
extern const uint8_t api_descriptors[] __attribute__((visibility("hidden")));
extern const uint8_t api_descriptors_end[] __attribute__((visibility("hidden")));

struct file {
    ProtobufCBinaryData packed;
    Outline *outline;
};

struct reflection {
    Files *set;
    struct map files;             /* By name. */
    struct map symbols, services; /* By full name: the file that declares each at its top level. Borrowed. */
};

static void declare(struct map *symbols, struct file *file, Name *const *names, size_t count) {
    for (size_t i = 0; i < count; i++) {
        scoped(drop_mem) char *full = mem_printf("%s.%s", file->outline->package, names[i]->name);
        map_put(symbols, full, file);
    }
}

struct reflection *reflection_new(void) {
    struct reflection *reflection = mem_new(struct reflection);
    struct err never;
    size_t len = (uintptr_t)api_descriptors_end - (uintptr_t)api_descriptors;
    reflection->set =
        message_unpack(&bothy__internal__v1__descriptor_files__descriptor, slice_of(api_descriptors, len), &never);
    assert(reflection->set);
    for (size_t i = 0; i < reflection->set->n_files; i++) {
        struct file *file = mem_new(struct file);
        file->packed = reflection->set->files[i];
        const Outline *outline = file->outline =
            message_unpack(&bothy__internal__v1__descriptor_outline__descriptor, slice_of_bytes(file->packed), &never);
        assert(outline);
        map_put(&reflection->files, outline->name, file);
        declare(&reflection->symbols, file, outline->messages, outline->n_messages);
        declare(&reflection->symbols, file, outline->enums, outline->n_enums);
        declare(&reflection->symbols, file, outline->services, outline->n_services);
        declare(&reflection->services, file, outline->services, outline->n_services);
    }
    return reflection;
}

static void file_free(void *file) {
    message_free(((struct file *)file)->outline);
    free(file);
}

void reflection_free(struct reflection *reflection) {
    if (!reflection) return;
    map_clear(&reflection->files, file_free);
    map_clear(&reflection->symbols, NULL);
    map_clear(&reflection->services, NULL);
    message_free(reflection->set);
    free(reflection);
}

bool reflection_has_service(const struct reflection *reflection, const char *name) {
    return map_get(&reflection->services, name);
}

/* A method, a field or a nested type lies in the file of what holds it. */
static const struct file *find_symbol(const struct reflection *reflection, const char *symbol) {
    scoped(drop_mem) char *name = mem_strdup(symbol);
    for (char *dot;; *dot = '\0') {
        const struct file *file = map_get(&reflection->symbols, name);
        if (file || !(dot = strrchr(name, '.'))) return file;
    }
}

/* The file, and then all that it imports: some clients never ask for those. */
static void answer_with_files(const struct reflection *reflection, const struct file *first, Answer answer,
                              struct buf *out) {
    scoped(drop_mem) const struct file **found = mem_alloc(reflection->files.count, sizeof *found);
    scoped(drop_mem) ProtobufCBinaryData *packed = mem_alloc(reflection->files.count, sizeof *packed);
    size_t count = 0;
    found[count++] = first;
    for (size_t i = 0; i < count; i++) {
        packed[i] = found[i]->packed;
        for (size_t j = 0; j < found[i]->outline->n_imports; j++) {
            const struct file *import = map_get(&reflection->files, found[i]->outline->imports[j]);
            size_t known = 0;
            while (known < count && found[known] != import) known++;
            if (known == count) found[count++] = import;
        }
    }
    Files files = BOTHY__INTERNAL__V1__DESCRIPTOR_FILES__INIT;
    files.n_files = count;
    files.files = packed;
    answer.answer_case = ANSWER(FILES);
    answer.files = &files;
    message_pack(&answer, out);
}

static void answer_with_services(const struct reflection *reflection, Answer answer, struct buf *out) {
    scoped(drop_mem) Name *names = mem_alloc(reflection->services.count, sizeof *names);
    scoped(drop_mem) Name **items = mem_alloc(reflection->services.count, sizeof *items);
    Bothy__Internal__V1__ReflectionServices services = BOTHY__INTERNAL__V1__REFLECTION_SERVICES__INIT;
    services.services = items;
    MAP_FOREACH(entry, &reflection->services) {
        Name *name = items[services.n_services] = &names[services.n_services];
        *name = (Name)BOTHY__INTERNAL__V1__DESCRIPTOR_NAME__INIT;
        name->name = entry->key;
        services.n_services++;
    }
    answer.answer_case = ANSWER(SERVICES);
    answer.services = &services;
    message_pack(&answer, out);
}

static void answer_not_found(Answer answer, struct buf *out) {
    Bothy__Internal__V1__ReflectionFailure failure = BOTHY__INTERNAL__V1__REFLECTION_FAILURE__INIT;
    failure.code = CODE_NOT_FOUND;
    failure.message = "the API has no such file, symbol or extension";
    answer.answer_case = ANSWER(FAILURE);
    answer.failure = &failure;
    message_pack(&answer, out);
}

int reflection_answer(const struct reflection *reflection, struct slice packed, struct buf *out, struct err *err) {
    scoped(drop_message) Question *question =
        message_unpack(&bothy__internal__v1__reflection_question__descriptor, packed, err);
    if (!question) return -1;
    Answer answer = BOTHY__INTERNAL__V1__REFLECTION_ANSWER__INIT;
    answer.host = question->host;
    answer.question = bytes_of_slice(packed);
    const struct file *file = question->about_case == ABOUT(FILE)     ? map_get(&reflection->files, question->file)
                              : question->about_case == ABOUT(SYMBOL) ? find_symbol(reflection, question->symbol)
                                                                      : NULL;
    if (file)
        answer_with_files(reflection, file, answer, out);
    else if (question->about_case == ABOUT(SERVICES))
        answer_with_services(reflection, answer, out);
    else
        answer_not_found(answer, out);
    return 0;
}
