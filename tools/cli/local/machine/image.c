#include "tools/cli/local/machine/image.h"

#include "common/base/mem.h"
#include "common/base/text.h"
#include "tools/cli/frame/output.h"
#include "tools/cli/local/machine/process.h"

#define BUILD_S 7200
#define NAMES_DIR "/var/lib/bothy-images/names"

static bool image_exists(void) { return access(NAMES_DIR "/default", F_OK) == 0; }

static char *find_recipe(struct err *err) {
    scoped(drop_mem) char *mmdebstrap = process_find("mmdebstrap", "mmdebstrap debian-archive-keyring", err);
    char *recipe = mmdebstrap ? process_find("../libexec/bothy/images/build-default", NULL, err) : NULL;
    if (!recipe) err_wrap(err, "the default image is missing and cannot be made");
    return recipe;
}

int image_check(struct err *err) {
    if (image_exists()) return 0;
    scoped(drop_mem) char *recipe = find_recipe(err);
    return recipe ? 0 : -1;
}

int image_ensure(struct err *err) {
    if (image_exists()) return 0;
    scoped(drop_mem) char *recipe = find_recipe(err);
    if (!recipe) return -1;
    output_note("Making the default image from Debian 13's packages. This takes a minute or two.");
    return process_check((const char *[]){ recipe, NULL }, BUILD_S, err);
}

int image_add(const char *name, struct err *err) {
    if (!text_equal(name, "data") && !text_equal(name, "browser"))
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "bothy has no recipe for the image \"%.60s\"; choose data or browser", name);
    scoped(drop_mem) char *path = mem_printf(NAMES_DIR "/%s", name);
    if (access(path, F_OK) == 0) return 0;
    scoped(drop_mem) char *recipe =
        image_ensure(err) < 0 ? NULL : process_find("../libexec/bothy/images/build-extra", NULL, err);
    if (!recipe) return -1;
    output_note("Making the %s image from Debian 13's packages. This takes a minute or two.", name);
    return process_check((const char *[]){ recipe, name, NULL }, BUILD_S, err) < 0 ? -1 : 1;
}
