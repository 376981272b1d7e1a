bothy_library(bothy_record SOURCES *.c LINK bothy_bus bothy_journal)
bothy_unit_tests(bothy_record)
