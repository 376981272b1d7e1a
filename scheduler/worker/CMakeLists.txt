pkg_check_modules(worker_archive REQUIRED IMPORTED_TARGET libarchive)
pkg_check_modules(worker_curl REQUIRED IMPORTED_TARGET libcurl)

# What reads tenants' files. None of it calls the cluster.
bothy_library(bothy_worker_read SOURCES read/*.c
  LINK bothy_digest bothy_egress bothy_sdk PkgConfig::worker_archive PkgConfig::jansson)
bothy_unit_tests(bothy_worker_read)

bothy_library(bothy_worker SOURCES *.c image/*.c pipeline/*.c task/*.c LINK bothy_worker_read bothy_bus bothy_daemon PkgConfig::worker_curl)
bothy_program(bothy-worker bothy_worker)
