bothy_library(bothy_cli_remote SOURCES *.c LINK bothy_cli_frame bothy_egress)
bothy_unit_tests(bothy_cli_remote)
