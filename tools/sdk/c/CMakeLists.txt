# What our own programs link.
set(parts bothy_net bothy_tree bothy_proto)
bothy_library(bothy_sdk SOURCES core/*.c calls/*.c LINK ${parts})
target_include_directories(bothy_sdk PUBLIC include)
bothy_unit_tests(bothy_sdk)

# libbothy.so and libbothy.a are for other people's. Each holds what it needs of common/ and proto/, and shows only
# the names in bothy.h.
add_library(libbothy_shared SHARED $<TARGET_OBJECTS:bothy_sdk>)
target_link_libraries(libbothy_shared PRIVATE ${parts})
target_link_options(libbothy_shared PRIVATE LINKER:--exclude-libs,ALL,--no-undefined)
target_include_directories(libbothy_shared INTERFACE include)
set_target_properties(libbothy_shared PROPERTIES OUTPUT_NAME bothy VERSION ${PROJECT_VERSION} SOVERSION 0)

# An archive has no notion of private names, so its objects are first joined into one and those are made local.
set(archives ${parts} bothy_common bothy_wire bothy_schema bothy_base)
get_target_property(llhttp_type bothy_llhttp TYPE)
if(llhttp_type STREQUAL STATIC_LIBRARY)
  list(APPEND archives bothy_llhttp)
endif()
list(TRANSFORM archives REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE files)
add_custom_command(OUTPUT bothy.o DEPENDS bothy_sdk ${archives} COMMAND_EXPAND_LISTS VERBATIM
  COMMAND ${CMAKE_LINKER} -r -o bothy.o $<TARGET_OBJECTS:bothy_sdk> --start-group ${files} --end-group
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden bothy.o)
add_library(libbothy_static STATIC bothy.o)
set_target_properties(libbothy_static PROPERTIES
  OUTPUT_NAME bothy LINKER_LANGUAGE C ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

install(TARGETS libbothy_shared libbothy_static)
install(FILES include/bothy.h TYPE INCLUDE)

# Both find the rest from where they lie, so the prefix may be chosen or changed after the build.
include(CMakePackageConfigHelpers)
set(NEEDED "-lssl -lcrypto -lnghttp2 -luv -lprotobuf-c -ljansson") # By the static library.
if(NOT llhttp_type STREQUAL STATIC_LIBRARY)
  string(APPEND NEEDED " -lllhttp")
endif()
file(RELATIVE_PATH PC_TO_PREFIX /prefix/${CMAKE_INSTALL_LIBDIR}/pkgconfig /prefix)
configure_file(package/bothy.pc.in bothy.pc @ONLY)
configure_package_config_file(package/bothy-config.cmake.in bothy-config.cmake
  INSTALL_DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/bothy PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(bothy-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/bothy.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/bothy-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/bothy-config-version.cmake
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/bothy)

if(BOTHY_TESTS)
  # It needs a cluster, so tests/e2e/test_sdk_c.py runs it.
  add_executable(sdk_checks ${PROJECT_SOURCE_DIR}/tests/e2e/sdk_checks.c)
  set_target_properties(sdk_checks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/e2e)
  target_include_directories(sdk_checks PRIVATE ${CMAKE_BINARY_DIR}/include/tests ${CMAKE_BINARY_DIR}/include/common)
  target_link_libraries(sdk_checks PRIVATE libbothy_shared bothy_checks PkgConfig::cmocka)
  add_executable(sdk_scenario ${PROJECT_SOURCE_DIR}/tests/e2e/sdk_scenario.c)
  set_target_properties(sdk_scenario PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/e2e)
  target_link_libraries(sdk_scenario PRIVATE libbothy_shared bothy_checks)
endif()
