# Without BOTHY_FUZZ nothing here is built, but clang-tidy learns how it would be.
if(NOT BOTHY_FUZZ)
  set(idle EXCLUDE_FROM_ALL)
endif()

add_library(fuzz_support STATIC ${idle} support/box.c support/fuzz.c support/schema.c support/wire.c)
target_include_directories(fuzz_support PUBLIC ${CMAKE_BINARY_DIR}/include/tests)
target_link_libraries(fuzz_support PUBLIC bothy_proto bothy_net)
target_link_options(fuzz_support INTERFACE LINKER:--wrap=clock_wall_us,--wrap=clock_monotonic_us,--wrap=RAND_bytes)

file(GLOB_RECURSE seed_sources CONFIGURE_DEPENDS found/* ${PROJECT_SOURCE_DIR}/proto/bothy/*.proto)
add_custom_command(OUTPUT seeds/made DEPENDS seeds.py ${seed_sources}
  COMMAND /usr/bin/python3 ${CMAKE_CURRENT_SOURCE_DIR}/seeds.py seeds)
add_custom_target(fuzzers DEPENDS seeds/made)

# bothy_fuzzer(NAME RUNS [SOURCES <files>] [LINK <targets>] [WRAP <functions>]): the program fuzz-NAME from
# targets/NAME.c, and a test that tries RUNS inputs, which should take a second or two. SOURCES are a program's files,
# for where its library would bring in far more.
function(bothy_fuzzer name runs)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "SOURCES;LINK;WRAP")
  list(TRANSFORM arg_SOURCES REPLACE "/.*" "" OUTPUT_VARIABLE parts)
  list(TRANSFORM parts PREPEND ${CMAKE_BINARY_DIR}/include/)
  list(TRANSFORM arg_SOURCES PREPEND ${PROJECT_SOURCE_DIR}/)
  list(TRANSFORM arg_WRAP PREPEND LINKER:--wrap=)
  add_executable(fuzz-${name} ${idle} targets/${name}.c $<$<BOOL:${BOTHY_FUZZ}>:${arg_SOURCES}>)
  target_include_directories(fuzz-${name} PRIVATE ${parts})
  target_link_libraries(fuzz-${name} PRIVATE ${arg_LINK} fuzz_support)
  target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer ${arg_WRAP})
  if(BOTHY_FUZZ)
    add_dependencies(fuzzers fuzz-${name})
    add_test(NAME fuzz_${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${name} -seed=1 -runs=${runs})
    set_tests_properties(fuzz_${name} PROPERTIES TIMEOUT 600 ENVIRONMENT BOTHY_BUILD=${CMAKE_BINARY_DIR})
  endif()
endfunction()

bothy_fuzzer(text 20000)
bothy_fuzzer(protobuf 40000)
bothy_fuzzer(json 25000)
bothy_fuzzer(head 30000)
bothy_fuzzer(http1_server 3000)
bothy_fuzzer(http1_client 3000)
bothy_fuzzer(http2_server 3000)
bothy_fuzzer(http2_client 3000)
bothy_fuzzer(edge_fields 20000 LINK bothy_edge)
bothy_fuzzer(edge_body 30000 LINK bothy_edge)
bothy_fuzzer(e2b 30000 LINK bothy_edge)
bothy_fuzzer(scheduler 4000 LINK bothy_scheduler
  WRAP directory_publish saver_add_event saver_trouble saver_note waiter_add waiter_reply_when_saved
       waiter_reply_when_settled waiter_reply_unconfirmed proof_look_up)
bothy_fuzzer(gateway 40000 LINK bothy_gateway_judge)
bothy_fuzzer(billing 20000 LINK bothy_price
  SOURCES billing/audit/store.c billing/budget/gauge.c billing/commit.c billing/export/query.c billing/page.c
    billing/trace/store.c)
bothy_fuzzer(command 20000 LINK bothy_ending bothy_tree
  SOURCES nodelet/calls/command.c nodelet/egress/environment.c nodelet/calls/inputs.c nodelet/calls/path.c)
bothy_fuzzer(init_answers 5000 LINK bothy_ending bothy_tree SOURCES nodelet/calls/audit.c)
bothy_fuzzer(init_requests 10000 SOURCES nodelet/init/peer.c)
bothy_fuzzer(spool 500 LINK deflate SOURCES nodelet/init/spool.c)
set(init_records child command cores describe family index mask output poller process slots spawn spool terminal user)
list(TRANSFORM init_records REPLACE "(.+)" "nodelet/init/\\1.c")
bothy_fuzzer(spool_index 10000 LINK bothy_ending bothy_tree z deflate SOURCES ${init_records})
bothy_fuzzer(lines 20000 SOURCES nodelet/init/lines.c)
bothy_fuzzer(passwd 20000 SOURCES nodelet/init/user.c)
bothy_fuzzer(service 20000 SOURCES nodelet/init/service/definition.c nodelet/init/service/status_line.c)
bothy_fuzzer(tree 10000 LINK bothy_tree)
bothy_fuzzer(untar 3000 LINK bothy_tree archive z SOURCES nodelet/init/file/gunzip.c nodelet/init/file/untar.c)
bothy_fuzzer(import 1500 LINK bothy_tree_program)
bothy_fuzzer(build_files 30000 LINK bothy_worker_read)
bothy_fuzzer(search 3000 LINK bothy_tree
  SOURCES nodelet/init/file/globs.c nodelet/init/file/grep.c nodelet/init/file/page.c)
bothy_fuzzer(sdk_status 20000 SOURCES tools/sdk/c/core/status.c tools/sdk/c/core/options.c)
target_include_directories(fuzz-sdk_status PRIVATE ${PROJECT_SOURCE_DIR}/tools/sdk/c/include)
