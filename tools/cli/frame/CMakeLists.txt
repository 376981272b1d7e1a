bothy_library(bothy_cli_frame SOURCES *.c LINK bothy_sdk)
bothy_unit_tests(bothy_cli_frame)
