#include "common/base/fs.h"
#include "common/base/mem.h"
#include "nodelet/image/image.h"
#include "tests/unit/unit.h"

#define HEX(pair) "00000000000000000000000000000000000000000000000000000000000000" pair
#define DIGEST(pair) "sha256:" HEX(pair)
#define MANIFEST(version, layers, env, workdir) \
    "{\"version\":" version ",\"layers\":[" layers "],\"env\":[" env "],\"user\":\"user\",\"workdir\":\"" workdir "\"" \
    "}"
#define LAYER(pair) "\"" DIGEST(pair) "\""

struct fixture {
    char dir[32];
    int fd;
    struct images *images;
};

static int set_up(void **state) {
    struct fixture *fixture = *state = mem_new(struct fixture);
    *fixture = (struct fixture){ .dir = "/tmp/bothy-images-XXXXXX" };
    assert_non_null(mkdtemp(fixture->dir));
    fixture->fd = open(fixture->dir, O_DIRECTORY | O_CLOEXEC);
    const char *dirs[] = { "names", "manifests", "layers/" HEX("a1"), "layers/" HEX("a2") };
    struct err err;
    for (size_t i = 0; i < COUNT_OF(dirs); i++) assert_ok(fs_make_dirs(fixture->fd, dirs[i], 0700, &err), &err);
    fixture->images = images_new(fixture->dir, "/nonexistent");
    return 0;
}

static int tear_down(void **state) {
    scoped(drop_mem) struct fixture *fixture = *state;
    struct err err;
    images_free(fixture->images);
    drop_fd(&fixture->fd);
    return fs_remove_tree(fixture->dir, &err);
}

static void put(const struct fixture *fixture, const char *path, const char *text) {
    struct err err;
    assert_ok(fs_replace(fixture->fd, path, slice_str(text), 0600, &err), &err);
}

static void manifest_gives_layers_in_order_and_the_environment(void **state) {
    struct fixture *fixture = *state;
    put(fixture, "manifests/" HEX("01") ".json",
        MANIFEST("1", LAYER("a2") "," LAYER("a1"), "\"A=1\",\"B=x=y\",\"A=2\"", "/w"));
    struct err err;
    const struct image *image = images_get(fixture->images, DIGEST("01"), &err);
    assert_non_null(image);
    assert_int_equal(image->layer_count, 2);
    assert_contains(image->layers[0], "/layers/" HEX("a2"));
    assert_contains(image->layers[1], "/layers/" HEX("a1"));
    assert_string_equal(map_get(&image->env, "A"), "2");
    assert_string_equal(map_get(&image->env, "B"), "x=y");
    assert_string_equal(image->workdir, "/w");
}

static void unusable_image_is_refused_with_its_cause(void **state) {
    static const struct {
        const char *manifest, *cause;
        enum err_reason reason;
    } cases[] = {
        { "{", "line 1", ERR_FAILED_PRECONDITION },
        { "{\"version\":2}", "version 2", ERR_UNSUPPORTED_VERSION },
        { "{\"version\":1}", "layers", ERR_FAILED_PRECONDITION },
        { MANIFEST("1", "", "", "/w"), "no layers", ERR_FAILED_PRECONDITION },
        { MANIFEST("1", "\"sha256:../..\"", "", "/w"), "not a digest", ERR_FAILED_PRECONDITION },
        { MANIFEST("1", LAYER("ff"), "", "/w"), "cannot find its layer", ERR_IMAGE_NOT_FOUND },
        { MANIFEST("1", LAYER("a1"), "\"=1\"", "/w"), "NAME=VALUE", ERR_FAILED_PRECONDITION },
        { MANIFEST("1", LAYER("a1"), "", "w"), "absolute", ERR_FAILED_PRECONDITION },
    };
    struct fixture *fixture = *state;
    struct err err;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        put(fixture, "manifests/" HEX("01") ".json", cases[i].manifest);
        assert_null(images_get(fixture->images, DIGEST("01"), &err));
        assert_err(&err, cases[i].reason, cases[i].cause);
    }
    assert_null(images_get(fixture->images, DIGEST("02"), &err));
    assert_err(&err, ERR_IMAGE_NOT_FOUND, "has no image");
    assert_null(images_get(fixture->images, "sha256:../names/default", &err));
    assert_err(&err, ERR_IMAGE_NOT_FOUND, "not an image's digest");
}

static void only_usable_images_are_listed(void **state) {
    struct fixture *fixture = *state;
    put(fixture, "manifests/" HEX("01") ".json", MANIFEST("1", LAYER("a1"), "", "/w"));
    put(fixture, "names/default", DIGEST("01") "\n");
    put(fixture, "names/dangling", DIGEST("02") "\n");
    put(fixture, "names/blank", "");
    struct map names = { 0 };
    images_list(fixture->images, &names);
    assert_int_equal(names.count, 1);
    assert_string_equal(map_get(&names, "default"), DIGEST("01"));
    map_clear(&names, free);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(manifest_gives_layers_in_order_and_the_environment, set_up, tear_down),
        cmocka_unit_test_setup_teardown(unusable_image_is_refused_with_its_cause, set_up, tear_down),
        cmocka_unit_test_setup_teardown(only_usable_images_are_listed, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
