bothy_library(bothy_daemon SOURCES *.c LINK bothy_net)
