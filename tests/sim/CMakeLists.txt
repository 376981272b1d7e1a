set(sources leader.c main.c network.c node.c)
add_executable(bothy-sim ${sources})
add_executable(bothy-sim-unfenced ${sources} ../faults/unfenced.c)
foreach(name bothy-sim bothy-sim-unfenced)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/unit)
  target_include_directories(${name} PRIVATE ${CMAKE_BINARY_DIR}/include/tests)
  target_link_libraries(${name} PRIVATE bothy_scheduler_state)
endforeach()

# The sanitizers take seeds of their own, and fewer.
add_test(NAME simulation COMMAND bothy-sim $<IF:$<BOOL:${BOTHY_SANITIZE}>,1001$<SEMICOLON>100,1$<SEMICOLON>1000> COMMAND_EXPAND_LISTS)
add_test(NAME simulation_fails_without_fencing COMMAND bothy-sim-unfenced 1 100)
set_tests_properties(simulation_fails_without_fencing PROPERTIES PASS_REGULAR_EXPRESSION "violation: .*generation")
set_tests_properties(simulation simulation_fails_without_fencing PROPERTIES TIMEOUT 600)
