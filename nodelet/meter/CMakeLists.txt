bothy_library(bothy_meter SOURCES *.c LINK bothy_record)
bothy_unit_tests(bothy_meter)
