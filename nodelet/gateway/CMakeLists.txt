pkg_check_modules(cares REQUIRED IMPORTED_TARGET libcares)
pkg_check_modules(gateway_curl REQUIRED IMPORTED_TARGET libcurl)

# All that it shares with the nodelet.
bothy_library(bothy_gateway_channel SOURCES channel/*.c LINK bothy_wire bothy_common)

add_subdirectory(judge)
bothy_library(bothy_gateway SOURCES *.c LINK bothy_daemon bothy_gateway_channel bothy_gateway_judge bothy_net
  PkgConfig::cares PkgConfig::gateway_curl)
bothy_program(bothy-gateway bothy_gateway)
