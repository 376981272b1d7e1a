# Of the bus it uses only the keys, so the linker leaves ZeroMQ out of the CLI.
bothy_library(bothy_cli_local SOURCES *.c cluster/*.c machine/*.c LINK bothy_cli_frame bothy_bus bothy_daemon)
bothy_unit_tests(bothy_cli_local)
