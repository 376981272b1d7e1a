pkg_check_modules(protobuf_c REQUIRED IMPORTED_TARGET GLOBAL libprotobuf-c)
find_program(PROTOC protoc REQUIRED)
find_path(PROTOBUF_INCLUDE google/protobuf/timestamp.proto REQUIRED)

set(root ${PROJECT_SOURCE_DIR}/proto)
set(out ${CMAKE_BINARY_DIR}/generated)
file(GLOB_RECURSE schema CONFIGURE_DEPENDS ${root}/*.proto)
string(REPLACE "${root}/" "" names "${schema}")
list(APPEND names google/protobuf/duration.proto google/protobuf/timestamp.proto)
list(TRANSFORM names REPLACE "(.+)\\.proto$" "${out}/\\1.pb-c.c" OUTPUT_VARIABLE sources)
list(TRANSFORM names REPLACE "(.+)\\.proto$" "${out}/\\1.pb-c.h" OUTPUT_VARIABLE headers)
file(MAKE_DIRECTORY ${out})
add_custom_command(OUTPUT ${sources} ${headers} DEPENDS ${schema}
  COMMAND ${PROTOC} -I${root} -I${PROTOBUF_INCLUDE} --c_out=${out} ${names})

# What the edge gives to gRPC reflection, comments included.
set(public ${names})
list(FILTER public INCLUDE REGEX "^(bothy/v1|grpc)/")
add_custom_command(OUTPUT ${out}/api.descriptors DEPENDS ${schema}
  COMMAND ${PROTOC} -I${root} -I${PROTOBUF_INCLUDE} --include_imports --include_source_info
    --descriptor_set_out=${out}/api.descriptors ${public})

# Never sanitized: it holds tables and one-line wrappers, and bothy-init links it too.
add_library(bothy_schema STATIC ${sources} ${headers} ${out}/api.descriptors)
target_include_directories(bothy_schema SYSTEM PUBLIC ${out})

# Needs libc and protobuf-c alone, so that bothy-init can be built from the same sources.
bothy_library(bothy_wire SOURCES *.c LINK bothy_schema bothy_base PkgConfig::protobuf_c)
bothy_unit_tests(bothy_wire)
