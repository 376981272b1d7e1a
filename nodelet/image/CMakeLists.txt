bothy_library(bothy_node_image SOURCES *.c LINK bothy_common bothy_digest bothy_wire PkgConfig::jansson)
bothy_unit_tests(bothy_node_image)
