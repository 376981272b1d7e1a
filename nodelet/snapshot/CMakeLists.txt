bothy_library(bothy_node_snapshot SOURCES *.c LINK bothy_container bothy_wire)
bothy_unit_tests(bothy_node_snapshot)
