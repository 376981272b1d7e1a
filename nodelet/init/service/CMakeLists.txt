# The program compiles this whole folder itself. These are the pure parts, for the tests.
bothy_library(bothy_init_service SOURCES definition.c policy.c status_line.c LINK bothy_wire)
bothy_unit_tests(bothy_init_service)
