bothy_library(bothy_journal SOURCES *.c LINK bothy_common)
bothy_unit_tests(bothy_journal)
