# `bothy up` looks for the recipe in ../libexec/bothy, from the build tree's bin as from an installed one.
foreach(name build-default build-extra store.sh)
  configure_file(images/${name} ${CMAKE_BINARY_DIR}/libexec/bothy/images/${name} COPYONLY)
  install(PROGRAMS images/${name} DESTINATION libexec/bothy/images)
endforeach()

# Likewise `bothy join` and bothy-setup look for these in ../share/bothy.
file(GLOB templates RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS config/*)
foreach(template ${templates})
  configure_file(${template} ${CMAKE_BINARY_DIR}/share/bothy/${template} COPYONLY)
endforeach()
configure_file(bothy-setup ${CMAKE_BINARY_DIR}/bin/bothy-setup COPYONLY)
install(PROGRAMS bothy-setup TYPE BIN)
install(DIRECTORY config prometheus DESTINATION share/bothy)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION share/doc/bothy)

# The console, if tools/console/make-bundle has put it there. Its files' names change, so the old ones go.
set(console share/bothy/console)
install(CODE "
  file(GLOB installed \$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${console}/*)
  foreach(path \${installed})
    get_filename_component(name \${path} NAME)
    if(EXISTS ${CMAKE_BINARY_DIR}/${console}/index.html AND NOT EXISTS ${CMAKE_BINARY_DIR}/${console}/\${name})
      file(REMOVE \${path})
    endif()
  endforeach()")
install(DIRECTORY ${CMAKE_BINARY_DIR}/${console} DESTINATION share/bothy OPTIONAL PATTERN .sum EXCLUDE)

# A unit names its program by the prefix, which is known only when it is installed.
install(CODE "
  set(BIN \${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_BINDIR})
  file(GLOB units ${CMAKE_CURRENT_SOURCE_DIR}/systemd/bothy-*)
  foreach(unit \${units})
    get_filename_component(name \${unit} NAME)
    configure_file(\${unit} \$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/lib/systemd/system/\${name} @ONLY)
  endforeach()")
foreach(program scheduler billing edge worker gateway redis sentinel)
  install(FILES systemd/hardening.conf DESTINATION lib/systemd/system/bothy-${program}.service.d RENAME 10-hardening.conf)
endforeach()
install(FILES systemd/edge-port.conf DESTINATION lib/systemd/system/bothy-edge.service.d RENAME 20-port.conf)
install(FILES systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME bothy.conf)
install(FILES systemd/tmpfiles.conf DESTINATION lib/tmpfiles.d RENAME bothy.conf)

# `cpack --config build/CPackConfig.cmake` makes the package.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The bothy project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "self-hosted cluster of sandboxes and workspaces for AI agents")
set(CPACK_PACKAGE_DESCRIPTION "Every program of a cluster, the command-line client, and the C SDK.")
set(CPACK_PACKAGE_DIRECTORY ${CMAKE_BINARY_DIR}/package)
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS
  "btrfs-progs, ca-certificates, debian-archive-keyring, mmdebstrap, mount, redis-server, systemd, tzdata")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "curl, libnss3-tools")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_SOURCE_DIR}/debian/postinst ${CMAKE_CURRENT_SOURCE_DIR}/debian/prerm)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
