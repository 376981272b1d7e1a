# Needs bothy_wire alone, so that bothy-init can be built from the same sources.
bothy_library(bothy_tree SOURCES *.c LINK bothy_wire)
bothy_unit_tests(bothy_tree)
