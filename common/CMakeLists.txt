pkg_check_modules(uv REQUIRED IMPORTED_TARGET GLOBAL libuv)
pkg_check_modules(crypto REQUIRED IMPORTED_TARGET GLOBAL libcrypto)
pkg_check_modules(ssl REQUIRED IMPORTED_TARGET GLOBAL libssl)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET GLOBAL jansson)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET GLOBAL yaml-0.1)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET GLOBAL hiredis)

bothy_library(bothy_common SOURCES *.c
  LINK bothy_base PkgConfig::uv PkgConfig::crypto PkgConfig::yaml PkgConfig::hiredis)
bothy_unit_tests(bothy_common)
