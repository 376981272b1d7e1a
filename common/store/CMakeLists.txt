pkg_check_modules(store_curl REQUIRED IMPORTED_TARGET GLOBAL libcurl)
pkg_check_modules(expat REQUIRED IMPORTED_TARGET GLOBAL expat)

bothy_library(bothy_store SOURCES *.c LINK bothy_common PkgConfig::store_curl PkgConfig::expat)
bothy_unit_tests(bothy_store)
