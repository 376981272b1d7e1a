# Static, so that it needs nothing from the image. Sanitizers cannot be linked statically, so the shared sources are
# compiled again here without them.
find_library(PROTOBUF_C_STATIC libprotobuf-c.a REQUIRED)
find_library(ARCHIVE_STATIC libarchive.a REQUIRED)
find_library(ZLIB_STATIC libz.a REQUIRED)
find_library(DEFLATE_STATIC libdeflate.a REQUIRED) # Its CRC-32 is several times as fast as zlib's.
file(GLOB sources CONFIGURE_DEPENDS *.c file/*.c service/*.c ../ending/*.c
  ${PROJECT_SOURCE_DIR}/common/base/*.c ${PROJECT_SOURCE_DIR}/proto/wire/*.c ${PROJECT_SOURCE_DIR}/proto/tree/*.c)
add_executable(bothy-init ${sources})
target_include_directories(bothy-init PRIVATE
  ${CMAKE_BINARY_DIR}/include/common ${CMAKE_BINARY_DIR}/include/proto ${CMAKE_BINARY_DIR}/include/nodelet)
target_compile_options(bothy-init PRIVATE $<$<NOT:$<CONFIG:Debug>>:-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2>)
target_link_libraries(bothy-init PRIVATE bothy_schema ${PROTOBUF_C_STATIC} ${ARCHIVE_STATIC} ${ZLIB_STATIC}
  ${DEFLATE_STATIC})
# Not position-independent: relocating the schema's tables would give every container its own copy of their pages.
target_link_options(bothy-init PRIVATE -static)
# See file/tar.c.
target_link_options(bothy-init PRIVATE LINKER:--wrap=iconv_open)
install(TARGETS bothy-init)

# The tests call these parts directly, and reach the rest through the program.
bothy_library(bothy_init SOURCES family.c lines.c mask.c slots.c spool.c user.c LINK bothy_tree z deflate)
add_dependencies(bothy_init bothy-init)
bothy_unit_tests(bothy_init)
add_subdirectory(file)
add_subdirectory(service)
