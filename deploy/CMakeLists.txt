# `bothy up` looks for the recipe in ../libexec/bothy, from the build tree's bin as from an installed one.
configure_file(images/build-default ${CMAKE_BINARY_DIR}/libexec/bothy/images/build-default COPYONLY)
install(PROGRAMS images/build-default DESTINATION libexec/bothy/images)
