pkg_check_modules(mcp_curl REQUIRED IMPORTED_TARGET libcurl)

bothy_program(bothy-mcp bothy_cli_frame)
target_link_libraries(bothy-mcp PRIVATE PkgConfig::mcp_curl)
