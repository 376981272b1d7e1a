pkg_check_modules(curl REQUIRED IMPORTED_TARGET GLOBAL libcurl)
pkg_check_modules(zlib REQUIRED IMPORTED_TARGET GLOBAL zlib)

bothy_library(bothy_edge SOURCES */*.c LINK bothy_bus bothy_daemon bothy_record PkgConfig::curl PkgConfig::zlib)
set(descriptors ${CMAKE_BINARY_DIR}/generated/api.descriptors)
file(GLOB schema ${PROJECT_SOURCE_DIR}/proto/bothy/v1/*.proto ${PROJECT_SOURCE_DIR}/proto/grpc/*/*/*.proto)
set_source_files_properties(api/reflection.c PROPERTIES
  COMPILE_DEFINITIONS API_DESCRIPTORS_FILE="${descriptors}" OBJECT_DEPENDS "${schema}")
file(GLOB programs helper/programs/*)
set_source_files_properties(helper/programs.c PROPERTIES
  COMPILE_DEFINITIONS HELPER_PROGRAMS_DIR="${CMAKE_CURRENT_SOURCE_DIR}/helper/programs" OBJECT_DEPENDS "${programs}")
bothy_program(bothy-edge bothy_edge)
