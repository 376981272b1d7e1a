#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/config.h"
#include "tests/unit/unit.h"

#include <sys/mman.h>

struct settings {
    char *listen;
    uint64_t size, ratio;
    struct map nodes;
};

static const struct config_key keys[] = {
    { "listen", CONFIG_STRING, offsetof(struct settings, listen), NULL },
    { "size", CONFIG_SIZE, offsetof(struct settings, size), "1K" },
    { "ratio", CONFIG_RATIO, offsetof(struct settings, ratio), "2" },
    { "nodes", CONFIG_MAP, offsetof(struct settings, nodes), NULL },
    { 0 },
};

static int load(const char *text, struct settings *settings, struct err *err) {
    scoped(drop_fd) int fd = memfd_create("config", MFD_CLOEXEC);
    assert_int_equal(fs_write_all(fd, slice_str(text)), 0);
    scoped(drop_mem) char *path = mem_printf("/proc/self/fd/%d", fd);
    *settings = (struct settings){ 0 };
    return config_load(path, keys, settings, err);
}

static void a_file_saved_on_windows_reads_the_same(void **state) {
    struct settings settings;
    struct err err;
    assert_ok(load("\xEF\xBB\xBFlisten: localhost:80\r\nratio: 1.5 # half again\r\nnodes:\r\n  n1: 0012\r\n", &settings,
                   &err),
              &err);
    assert_string_equal(settings.listen, "localhost:80");
    assert_int_equal(settings.size, 1024);
    assert_int_equal(settings.ratio, 1500);
    assert_string_equal(map_get(&settings.nodes, "n1"), "0012");
    config_free(keys, &settings);
}

static void a_mistake_is_named_with_its_line(void **state) {
    const char *cases[][2] = {
        { "listen: a\nsiez: 1\n", ":2: there is no key `siez`" },
        { "listen: a\n\nsize: big\n", ":3: `size`: \"big\" is not a size" },
        { "listen: a\nlisten: b\n", ":2: `listen` is there twice" },
        { "listen: [a]\n", ":1: `listen`: it takes a single value" },
        { "listen: a\nnodes: [a]\n", ":2: `nodes`: write `name: value`" },
        { "listen: a\n\tsize: 1\n", ":2: this is not YAML" },
        { "listen:\n", ":1: `listen`: it is empty" },
        { "---\nlisten: a\n---\nsize: 1\n", ":3: a second document" },
        { "", "add the key `listen`" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct settings settings;
        struct err err;
        assert_int_equal(load(cases[i][0], &settings, &err), -1);
        assert_contains(err.text, cases[i][1]);
        config_free(keys, &settings);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_saved_on_windows_reads_the_same),
        cmocka_unit_test(a_mistake_is_named_with_its_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
