# The builds of `./dev sanitize` and `./dev fuzz`. They use clang, and no optimiser, which could remove a faulty read.
set(MUSTER_SANITIZERS "" CACHE STRING "What -fsanitize= is given, such as address,undefined or thread")

if(MUSTER_SANITIZERS)
  add_compile_options(-g1 -fsanitize=${MUSTER_SANITIZERS} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS -pthread
                      -Wno-unknown-warning-option -Wno-deprecated-declarations -Wno-missing-braces -Wno-macro-redefined)
  add_link_options(-fsanitize=${MUSTER_SANITIZERS})
endif()

# Parses the libraries' commonest headers, and any others given, once for the whole target.
function(precompile_when_sanitized target)
  if(MUSTER_SANITIZERS)
    target_precompile_headers(${target} PRIVATE <algorithm> <cmath> <deque> <functional> <map> <memory> <optional>
      <ranges> <set> <span> <string> <variant> <vector> <fmt/core.h> <boost/unordered/unordered_flat_map.hpp>
      <boost/unordered/unordered_flat_set.hpp> ${ARGN})
  endif()
endfunction()

# A report from any process that the test starts fails it.
function(sanitize_tests target)
  if(MUSTER_SANITIZERS)
    target_precompile_headers(${target} REUSE_FROM test_support)
    set_target_properties(${target} PROPERTIES CROSSCOMPILING_EMULATOR ${PROJECT_SOURCE_DIR}/scripts/fail-on-reports)
  endif()
endfunction()

# The parsers alone, optimised and with coverage, under the targets of tests/fuzz.
function(add_fuzzer)
  file(GLOB sources CONFIGURE_DEPENDS src/base/*.cpp src/model/*.cpp src/manifest/*.cpp src/dialect/cel/*.cpp
       src/dialect/core/*.cpp src/dialect/dra/*.cpp src/dialect/kai/gpu_share.cpp src/dialect/volumes/*.cpp
       src/fleet/views.cpp src/kube/page.cpp)
  add_executable(fuzzer EXCLUDE_FROM_ALL tests/fuzz/targets.cpp ${sources} ${assets_source})
  compile_by_folder(fuzzer ${sources})
  precompile_when_sanitized(fuzzer)
  target_compile_options(fuzzer PRIVATE -O1 -fsanitize=fuzzer)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  target_include_directories(fuzzer PRIVATE src)
  target_link_libraries(fuzzer PRIVATE $<TARGET_PROPERTY:muster_core,LINK_LIBRARIES>)
endfunction()
