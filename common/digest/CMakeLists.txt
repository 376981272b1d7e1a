pkg_check_modules(digest_crypto REQUIRED IMPORTED_TARGET GLOBAL libcrypto)

bothy_library(bothy_digest SOURCES *.c LINK bothy_base PkgConfig::digest_crypto)
