pkg_check_modules(archive REQUIRED IMPORTED_TARGET libarchive)
pkg_check_modules(git2 REQUIRED IMPORTED_TARGET libgit2)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)

bothy_library(bothy_tree_program SOURCES *.c archive/*.c diff/*.c overlay/*.c stock/*.c
  LINK bothy_container bothy_proto bothy_tree PkgConfig::archive PkgConfig::git2 PkgConfig::jansson PkgConfig::zstd)
bothy_program(bothy-tree bothy_tree_program)
bothy_unit_tests(bothy_tree_program)
