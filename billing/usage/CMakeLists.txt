# The arithmetic and the formats of usage. Nothing here does I/O.
bothy_library(bothy_usage SOURCES *.c LINK bothy_proto)
bothy_unit_tests(bothy_usage)
