cmake_minimum_required(VERSION 3.25)
project(muster VERSION 0.2.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
# g++ 12 reports std::string concatenation under -Wrestrict. Designated initialisers may leave fields out.
# It takes a source that a folder's unit includes for a header, hence -Wno-subobject-linkage.
add_compile_options(-Wall -Wextra -Wshadow=local -Werror -Wno-restrict -Wno-subobject-linkage -Wno-missing-field-initializers)
add_link_options(LINKER:--as-needed)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(Boost 1.81 REQUIRED COMPONENTS json)
find_package(simdjson REQUIRED)
pkg_check_modules(libraries REQUIRED IMPORTED_TARGET fmt spdlog libcurl openssl yaml-0.1 re2 libutf8proc pugixml
                                                     prometheus-cpp-core zlib)
find_library(CSV_LIBRARY csv REQUIRED)

include(cmake/assets.cmake)
include(cmake/sanitizers.cmake)
include(cmake/units.cmake)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.cpp)
file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
list(REMOVE_ITEM core_sources ${cli_sources} ${PROJECT_SOURCE_DIR}/src/cli/starter/main.cpp)

add_library(muster_core STATIC ${core_sources} ${assets_source})
compile_by_folder(muster_core ${core_sources})
precompile_when_sanitized(muster_core)
target_include_directories(muster_core PUBLIC src)
target_link_libraries(muster_core PUBLIC PkgConfig::libraries Boost::json simdjson::simdjson ${CSV_LIBRARY}
                                         Threads::Threads)

add_executable(muster ${cli_sources})
compile_by_folder(muster ${cli_sources})
target_compile_definitions(muster PRIVATE MUSTER_VERSION="${PROJECT_VERSION}")
target_link_libraries(muster PRIVATE muster_core)

file(GLOB benchmark_sources CONFIGURE_DEPENDS benchmarks/*.cpp)
foreach(source ${benchmark_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name}_benchmark ${source})
  target_link_libraries(${name}_benchmark PRIVATE muster_core)
endforeach()

if(MUSTER_SANITIZERS MATCHES address)
  add_fuzzer()
endif()

include(cmake/package.cmake)

enable_testing()
add_subdirectory(tests)
