# The nodelet's side of egress. The gateway itself is in ../gateway, and the nodelet links none of its parsers.
bothy_library(bothy_node_egress SOURCES *.c LINK bothy_gateway_channel bothy_container bothy_meter bothy_net)
