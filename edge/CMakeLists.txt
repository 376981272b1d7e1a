bothy_library(bothy_edge SOURCES */*.c LINK bothy_bus bothy_net bothy_record)
bothy_program(bothy-edge bothy_edge)
