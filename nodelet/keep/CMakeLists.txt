bothy_library(bothy_node_keep SOURCES *.c LINK bothy_bus bothy_node_image bothy_node_tree bothy_store)
bothy_unit_tests(bothy_node_keep)
