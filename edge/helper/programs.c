#include "edge/helper/helper.h"

#define PROGRAMS(X) \
    X(bothy_wire, py) \
    X(bothy_code, py) \
    X(bothy_contexts, py) \
    X(bothy_kernel, py) \
    X(bothy_values, py) \
    X(bothy_node, cjs) \
    X(bothy_browser, py) \
    X(bothy_routes, py) \
    X(bothy_screenshot, py)

#define EMBED(name, type) \
    __asm__(".pushsection .rodata\nprogram_" #name ":\n.incbin \"" HELPER_PROGRAMS_DIR "/" #name "." #type \
            "\"\n.byte 0\n.popsection"); \
    extern const char program_##name[];
PROGRAMS(EMBED)
EMBED(launch, py)

const char *programs_launcher(void) { return program_launch; }

json_t *programs_json(void) {
    json_t *all = json_object();
#define ADD(name, type) json_object_set_new(all, #name "." #type, json_string(program_##name));
    PROGRAMS(ADD)
    return all;
}
