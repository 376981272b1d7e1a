bothy_library(bothy_node_snapshot SOURCES *.c LINK bothy_node_keep)
bothy_unit_tests(bothy_node_snapshot)
