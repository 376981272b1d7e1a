bothy_library(bothy_bus SOURCES *.c LINK bothy_proto PkgConfig::zmq)
bothy_unit_tests(bothy_bus)
