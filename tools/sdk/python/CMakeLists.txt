# Not among the defaults, since the cluster needs none of the packages that this does.
add_custom_target(python-sdk COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/make-wheel ${CMAKE_BINARY_DIR}/python VERBATIM)
