# Used by the nodelet, and compiled into bothy-init too.
bothy_library(bothy_ending SOURCES *.c LINK bothy_wire)
bothy_unit_tests(bothy_ending)
