bothy_library(bothy_billing SOURCES *.c audit/*.c visits/*.c LINK bothy_usage bothy_bus)
bothy_program(bothy-billing bothy_billing)
bothy_unit_tests(bothy_billing)
