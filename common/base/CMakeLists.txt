# Needs libc alone, so that bothy-init can be built from the same sources.
bothy_library(bothy_base SOURCES *.c)
bothy_unit_tests(bothy_base)
