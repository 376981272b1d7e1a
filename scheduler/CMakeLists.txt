bothy_library(bothy_scheduler SOURCES *.c api/*.c LINK bothy_scheduler_state bothy_bus resolv)
bothy_program(bothy-scheduler bothy_scheduler)
bothy_unit_tests(bothy_scheduler)
