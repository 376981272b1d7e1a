bothy_library(bothy_node_volume SOURCES *.c LINK bothy_node_keep bothy_meter)
bothy_unit_tests(bothy_node_volume)
