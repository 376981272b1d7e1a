# The arithmetic and the formats of usage. Nothing here does I/O.
find_package(ZLIB REQUIRED)
bothy_library(bothy_usage SOURCES *.c LINK bothy_proto ZLIB::ZLIB)
bothy_unit_tests(bothy_usage)
