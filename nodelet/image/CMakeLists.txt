bothy_library(bothy_node_image SOURCES *.c LINK bothy_base PkgConfig::jansson)
bothy_unit_tests(bothy_node_image)
