find_package(GTest REQUIRED)
include(GoogleTest)

# Tests spend their time in the product, so they are compiled for a quick build.
add_compile_options(-O0)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
compile_by_folder(test_support ${support_sources})
precompile_when_sanitized(test_support <gtest/gtest.h>)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC muster_core GTest::gtest)
set_source_files_properties(support/paths.cpp PROPERTIES COMPILE_DEFINITIONS
  "MUSTER_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";MUSTER_BINARY_DIR=\"${PROJECT_BINARY_DIR}\"")

# The tests of one file share a cluster of real nodes, so they run as one. launcher_test.cpp holds the suites Launcher*.
function(add_real_node_suites)
  list(FILTER ARGN INCLUDE REGEX "_test.cpp$")
  foreach(source ${ARGN})
    string(REGEX MATCH "([a-z])([a-z]*)_test.cpp$" _ ${source})
    string(TOUPPER ${CMAKE_MATCH_1} initial)
    set(suite ${initial}${CMAKE_MATCH_2})
    add_test(NAME RealNodes.${suite} COMMAND real_nodes_tests --gtest_filter=${suite}*)
    set_tests_properties(RealNodes.${suite} PROPERTIES LABELS "live;real" RUN_SERIAL ON TIMEOUT 1200 SKIP_RETURN_CODE 77)
  endforeach()
endfunction()

# Each folder is one program, FOLDER_tests. Those named live* start real control planes, one at a time.
file(GLOB test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cpp)
list(TRANSFORM test_sources REPLACE "/.*" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)
foreach(folder ${folders})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${folder}_tests ${sources})
  compile_by_folder(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE test_support GTest::gtest_main)
  sanitize_tests(${folder}_tests)
  if(folder STREQUAL "real_nodes")
    add_real_node_suites(${sources})
  elseif(folder MATCHES "^live")
    gtest_discover_tests(${folder}_tests DISCOVERY_MODE PRE_TEST PROPERTIES LABELS live RUN_SERIAL ON TIMEOUT 300)
  else()
    gtest_discover_tests(${folder}_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)
  endif()
endforeach()

add_test(NAME Layers.TheCheckFindsEachKindOfFault COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/layers/check_layers_test.py)

# The recorded counts are those of this compiler and processor family.
add_test(NAME Engine.RunsNoMoreInstructionsThanRecorded
         COMMAND ${PROJECT_SOURCE_DIR}/scripts/check-instructions $<TARGET_FILE:growth_benchmark> $<TARGET_FILE:muster>)
if(MUSTER_SANITIZERS OR NOT "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} ${CMAKE_SYSTEM_PROCESSOR}" MATCHES "^GNU 12.* x86_64$")
  set_tests_properties(Engine.RunsNoMoreInstructionsThanRecorded PROPERTIES DISABLED ON)
endif()
