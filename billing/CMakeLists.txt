pkg_check_modules(curl REQUIRED IMPORTED_TARGET libcurl)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
find_package(Threads REQUIRED)

bothy_library(bothy_billing SOURCES *.c audit/*.c books/*.c budget/*.c export/*.c invoice/*.c ledger/*.c logs/*.c stripe/*.c trace/*.c
  LINK bothy_egress bothy_price bothy_bus bothy_daemon bothy_document PkgConfig::curl PkgConfig::zstd Threads::Threads)
bothy_program(bothy-billing bothy_billing)
bothy_unit_tests(bothy_billing)
