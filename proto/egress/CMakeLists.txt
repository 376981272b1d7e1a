# The language of egress rules, which the scheduler checks, the gateway applies and billing suggests.
bothy_library(bothy_egress SOURCES *.c LINK bothy_wire)
bothy_unit_tests(bothy_egress)
