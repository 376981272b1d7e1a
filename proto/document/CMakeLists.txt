pkg_check_modules(document_zlib REQUIRED IMPORTED_TARGET GLOBAL zlib)

bothy_library(bothy_document SOURCES *.c LINK bothy_wire bothy_store PkgConfig::document_zlib)
