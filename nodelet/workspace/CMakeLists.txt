bothy_library(bothy_node_workspace SOURCES *.c LINK bothy_node_image bothy_container bothy_meter bothy_bus bothy_node_volume
              bothy_node_snapshot bothy_ending bothy_node_egress)
bothy_unit_tests(bothy_node_workspace)
