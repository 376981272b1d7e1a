# The gateway's decisions, and its readers of tenants' bytes. None does I/O.
bothy_library(bothy_gateway_judge SOURCES *.c LINK bothy_egress bothy_common bothy_llhttp PkgConfig::jansson PkgConfig::nghttp2)
bothy_unit_tests(bothy_gateway_judge)
