# The nodelet's side. The parsers of tenants' bytes are in program/, and the nodelet links none of them.
bothy_library(bothy_node_tree SOURCES *.c LINK bothy_container bothy_proto)
bothy_unit_tests(bothy_node_tree)
add_subdirectory(program)
add_dependencies(bothy_node_tree bothy-tree)
