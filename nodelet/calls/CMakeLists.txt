bothy_library(bothy_node_calls SOURCES *.c LINK bothy_ending bothy_node_tree bothy_node_workspace bothy_tree)
bothy_unit_tests(bothy_node_calls)
