bothy_unit_tests(bothy_edge)
if(BOTHY_TESTS)
  # tests/e2e/methods.py reads the method table from it.
  add_executable(method_table ${PROJECT_SOURCE_DIR}/tests/e2e/method_table.c)
  set_target_properties(method_table PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/e2e)
  target_link_libraries(method_table PRIVATE bothy_edge)
endif()
