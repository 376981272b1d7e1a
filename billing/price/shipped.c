#include "billing/price/shipped.h"

#include <stddef.h>

#define EMBED(name) \
    __asm__(".pushsection .rodata\n" #name "_plan:\n.incbin \"" PLANS_DIR "/" #name \
            ".yaml\"\n.byte 0\n.popsection\n"); \
    extern const char name##_plan[] __attribute__((visibility("hidden")))

EMBED(reserved);
EMBED(active);
EMBED(idle);

const char *const shipped_plans[] = { reserved_plan, active_plan, idle_plan, NULL };
