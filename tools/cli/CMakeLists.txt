bothy_program(bothy bothy_cli_remote)
target_link_libraries(bothy PRIVATE bothy_cli_local)

add_custom_command(OUTPUT man1/bothy.1 bothy.bash _bothy bothy.fish DEPENDS bothy
  COMMAND ${CMAKE_COMMAND} -E rm -rf man1
  COMMAND bothy manual man1
  COMMAND bothy completion bash > bothy.bash
  COMMAND bothy completion zsh > _bothy
  COMMAND bothy completion fish > bothy.fish)
add_custom_target(manual ALL DEPENDS man1/bothy.1)
set(made ${CMAKE_CURRENT_BINARY_DIR})
install(DIRECTORY ${made}/man1 TYPE MAN)
install(FILES ${made}/bothy.bash DESTINATION share/bash-completion/completions RENAME bothy)
install(FILES ${made}/_bothy DESTINATION share/zsh/vendor-completions)
install(FILES ${made}/bothy.fish DESTINATION share/fish/vendor_completions.d)
