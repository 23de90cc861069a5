# What `cmake --install` puts down, and the Debian package that holds the same. scripts/make-archives makes the tarball
# and the image from it.
include(GNUInstallDirs)
set(share ${CMAKE_INSTALL_DATADIR})

install(TARGETS muster)
file(CREATE_LINK muster ${PROJECT_BINARY_DIR}/kubectl-muster SYMBOLIC)
install(FILES ${PROJECT_BINARY_DIR}/kubectl-muster TYPE BIN)
install(PROGRAMS scripts/install-control-plane TYPE BIN RENAME muster-install-control-plane)

install(FILES assets/completions/muster.bash DESTINATION ${share}/bash-completion/completions RENAME muster)
install(FILES assets/completions/muster.zsh DESTINATION ${share}/zsh/vendor-completions RENAME _muster)
install(FILES assets/completions/muster.fish DESTINATION ${share}/fish/vendor_completions.d)

# In the source tree the chart's definitions/ is a link to assets/crds.
install(DIRECTORY deploy/ DESTINATION ${share}/muster PATTERN definitions EXCLUDE)
install(DIRECTORY assets/crds/ DESTINATION ${share}/muster/chart/definitions)
install(DIRECTORY examples DESTINATION ${share}/muster)
install(DIRECTORY docs TYPE DOC)
install(FILES README.md LICENSE TYPE DOC)
install(FILES CHANGELOG.md TYPE DOC OPTIONAL)

# A sanitizer cannot be linked statically, and such a build is never shipped.
if(NOT MUSTER_SANITIZERS)
  add_executable(muster-starter src/cli/starter/main.cpp)
  target_link_options(muster-starter PRIVATE -static-pie)
  set_target_properties(muster-starter PROPERTIES POSITION_INDEPENDENT_CODE ON)
  add_dependencies(muster muster-starter)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The muster project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Gets AI jobs onto a Kubernetes cluster's GPUs and TPUs")
set(CPACK_PACKAGE_DESCRIPTION "A gang scheduler with queues, a simulator, a local cluster and a launcher, in one program.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS curl)
include(CPack)
