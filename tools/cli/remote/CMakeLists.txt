pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)

bothy_library(bothy_cli_remote SOURCES *.c LINK bothy_cli_frame bothy_egress PkgConfig::zstd)
bothy_unit_tests(bothy_cli_remote)
