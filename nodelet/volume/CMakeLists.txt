bothy_library(bothy_node_volume SOURCES *.c LINK bothy_container bothy_meter)
bothy_unit_tests(bothy_node_volume)
