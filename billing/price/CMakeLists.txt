# Plans, calendars and the arithmetic of money. Nothing here does I/O, except that libc reads the time zones.
bothy_library(bothy_price SOURCES *.c LINK bothy_usage)
file(GLOB plans ${PROJECT_SOURCE_DIR}/billing/plans/*.yaml)
set_source_files_properties(shipped.c PROPERTIES OBJECT_DEPENDS "${plans}"
  COMPILE_DEFINITIONS PLANS_DIR="${PROJECT_SOURCE_DIR}/billing/plans")
bothy_unit_tests(bothy_price)
