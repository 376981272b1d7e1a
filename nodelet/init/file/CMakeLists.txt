# For the unit tests and the fuzzers, which can have sanitizers where init cannot.
bothy_library(bothy_init_file SOURCES *.c ../child.c ../cores.c ../peer.c ../poller.c LINK bothy_init archive)
bothy_unit_tests(bothy_init_file)
