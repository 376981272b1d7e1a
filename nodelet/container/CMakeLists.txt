pkg_check_modules(cgroup REQUIRED IMPORTED_TARGET libcgroup)
pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)
pkg_check_modules(nftnl REQUIRED IMPORTED_TARGET libnftnl libmnl)
find_package(Threads REQUIRED)

bothy_library(bothy_container SOURCES *.c cgroup/*.c host/*.c spawner/*.c
  LINK bothy_common PkgConfig::cgroup PkgConfig::nftnl PkgConfig::seccomp Threads::Threads)
bothy_unit_tests(bothy_container)
add_subdirectory(spawner)
