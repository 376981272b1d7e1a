bothy_library(bothy_billing SOURCES *.c audit/*.c logs/*.c LINK bothy_egress bothy_usage bothy_bus)
bothy_program(bothy-billing bothy_billing)
bothy_unit_tests(bothy_billing)
