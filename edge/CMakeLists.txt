pkg_check_modules(curl REQUIRED IMPORTED_TARGET GLOBAL libcurl)

bothy_library(bothy_edge SOURCES */*.c LINK bothy_bus bothy_daemon bothy_record PkgConfig::curl)
set(descriptors ${CMAKE_BINARY_DIR}/generated/api.descriptors)
file(GLOB schema ${PROJECT_SOURCE_DIR}/proto/bothy/v1/*.proto ${PROJECT_SOURCE_DIR}/proto/grpc/*/*/*.proto)
set_source_files_properties(api/reflection.c PROPERTIES
  COMPILE_DEFINITIONS API_DESCRIPTORS_FILE="${descriptors}" OBJECT_DEPENDS "${schema}")
bothy_program(bothy-edge bothy_edge)
