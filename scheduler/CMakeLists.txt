bothy_library(bothy_scheduler SOURCES *.c api/*.c builds/*.c oidc/*.c saving/*.c tasks/*.c webhook/*.c
  LINK bothy_scheduler_state bothy_bus bothy_daemon bothy_document resolv)
bothy_program(bothy-scheduler bothy_scheduler)
bothy_unit_tests(bothy_scheduler)

if(BOTHY_TESTS AND NOT BOTHY_FUZZ)
  # To show that the checks of fencing can fail. Neither is installed.
  add_executable(bothy-scheduler-unfenced main.c ${PROJECT_SOURCE_DIR}/tests/faults/unfenced.c)
  set_target_properties(bothy-scheduler-unfenced PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/e2e)
  target_link_libraries(bothy-scheduler-unfenced PRIVATE bothy_scheduler)
endif()
