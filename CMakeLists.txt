cmake_minimum_required(VERSION 3.25)
project(bothy VERSION 0.1.0 LANGUAGES C)

option(BOTHY_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(BOTHY_TESTS "Build the unit tests" ON)
option(BOTHY_FUZZ "Build for libFuzzer, with clang and both sanitizers; make only the target `fuzzers`" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
# Assertions guard against our own bugs, so they stay on in what we ship.
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE BOTHY_VERSION="${PROJECT_VERSION}")
add_compile_options(
  -Wall -Wextra -Werror -Wshadow -Wformat=2 -Wundef -Wvla -Wstrict-prototypes -Wmissing-prototypes
  -Wimplicit-fallthrough -Wno-unused-parameter -Wno-missing-field-initializers
  $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>
  -fstack-protector-strong -fstack-clash-protection -fno-omit-frame-pointer -ffunction-sections -fdata-sections)
add_link_options(LINKER:-z,relro,-z,now,--as-needed,--gc-sections)

# Every target takes these, except bothy-init, which is static and so cannot be sanitized.
add_library(bothy_checks INTERFACE)
if(BOTHY_SANITIZE OR BOTHY_FUZZ)
  target_compile_options(bothy_checks INTERFACE -O1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(bothy_checks INTERFACE $<$<BOOL:${BOTHY_FUZZ}>:-fsanitize=fuzzer-no-link -gline-tables-only>)
  target_link_options(bothy_checks INTERFACE -fsanitize=address,undefined)
else()
  target_compile_options(bothy_checks INTERFACE $<$<NOT:$<CONFIG:Debug>>:-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2>)
endif()

include(GNUInstallDirs)
find_package(PkgConfig REQUIRED)

# Includes are written from the root ("common/base/err.h"), but the root is on no include path. Each top folder is
# reached through a directory that holds only a link to it, so a program cannot include another's headers.
foreach(part common proto scheduler nodelet edge billing tools tests)
  file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/include/${part})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${part} ${CMAKE_BINARY_DIR}/include/${part}/${part} SYMBOLIC)
endforeach()

# bothy_library(NAME SOURCES <patterns> LINK <targets>): a static library of the matching files, main.c aside.
function(bothy_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
  file(GLOB sources CONFIGURE_DEPENDS ${arg_SOURCES})
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  string(REGEX REPLACE "/.*" "" part ${folder})
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${CMAKE_BINARY_DIR}/include/${part})
  target_link_libraries(${name} PUBLIC bothy_checks ${arg_LINK})
endfunction()

# bothy_program(NAME LIBRARY): this folder's main.c on top of the library.
function(bothy_program name library)
  add_executable(${name} main.c)
  target_link_libraries(${name} PRIVATE ${library})
  install(TARGETS ${name})
endfunction()

# bothy_unit_tests(LIBRARY): one cmocka program for each *_test.c in the folder of tests/unit that mirrors this one.
# Other C files there are compiled into each of them.
function(bothy_unit_tests library)
  if(NOT BOTHY_TESTS OR BOTHY_FUZZ)
    return()
  endif()
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  file(GLOB support CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/unit/${folder}/*.c)
  set(tests ${support})
  list(FILTER tests INCLUDE REGEX "_test\\.c$")
  list(FILTER support EXCLUDE REGEX "_test\\.c$")
  foreach(source ${tests})
    get_filename_component(stem ${source} NAME_WE)
    string(REPLACE "/" "_" name ${folder}/${stem})
    add_executable(${name} ${source} ${support})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/unit)
    target_include_directories(${name} PRIVATE ${CMAKE_BINARY_DIR}/include/tests)
    target_link_libraries(${name} PRIVATE ${library} PkgConfig::cmocka)
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 120)
  endforeach()
endfunction()

if(BOTHY_TESTS)
  enable_testing()
  pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET GLOBAL cmocka)
endif()

# Every folder with a CMakeLists.txt is built; each names only its own targets.
file(GLOB lists CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
  */CMakeLists.txt */*/CMakeLists.txt tools/*/*/CMakeLists.txt)
list(FILTER lists INCLUDE REGEX "^(common|proto|scheduler|nodelet|edge|billing|tools|deploy)/")
foreach(list ${lists})
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
if(BOTHY_TESTS)
  add_subdirectory(tests/fuzz)
endif()
if(BOTHY_TESTS AND NOT BOTHY_FUZZ)
  add_subdirectory(tests/sim)
endif()
