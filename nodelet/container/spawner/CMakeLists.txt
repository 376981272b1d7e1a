bothy_program(bothy-spawner bothy_container)
