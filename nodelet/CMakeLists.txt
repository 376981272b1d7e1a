bothy_library(bothy_node SOURCES *.c LINK bothy_daemon bothy_node_calls)
bothy_program(bothy-nodelet bothy_node)
add_dependencies(bothy-nodelet bothy-init bothy-spawner)
