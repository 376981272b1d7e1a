pkg_check_modules(zmq REQUIRED IMPORTED_TARGET GLOBAL libzmq)

bothy_library(bothy_proto SOURCES *.c LINK bothy_wire bothy_common PkgConfig::jansson PkgConfig::ssl)
bothy_unit_tests(bothy_proto)
