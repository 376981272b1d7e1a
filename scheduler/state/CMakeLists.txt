# The decisions. They link no event loop, socket or Redis, so they cannot do I/O.
bothy_library(bothy_scheduler_state SOURCES *.c LINK bothy_digest bothy_egress bothy_tree)
bothy_unit_tests(bothy_scheduler_state)
