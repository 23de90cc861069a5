# Embeds every file under assets/, what `muster install` needs of deploy/, and Chart.js from its package, for
# muster::asset() in base/assets.h.
file(GLOB_RECURSE asset_names CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/assets assets/*)
list(TRANSFORM asset_names PREPEND ${PROJECT_SOURCE_DIR}/assets/ OUTPUT_VARIABLE asset_paths)
file(GLOB deploy_names CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
     deploy/Containerfile deploy/chart/values.yaml deploy/chart/templates/*.yaml)
list(TRANSFORM deploy_names PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE deploy_paths)
list(APPEND asset_names ${deploy_names})
list(APPEND asset_paths ${deploy_paths})
find_file(CHART_JS chart.min.js PATH_SUFFIXES share/javascript/chart.js REQUIRED)
list(APPEND asset_names chart.js)
list(APPEND asset_paths ${CHART_JS})

set(blobs "")
set(entries "")
foreach(name path IN ZIP_LISTS asset_names asset_paths)
  string(MAKE_C_IDENTIFIER "asset_${name}" id)
  string(APPEND blobs "asm(R\"(.pushsection .rodata\n${id}: .incbin \"${path}\"\n${id}_end:\n.popsection)\");\n"
                      "extern \"C\" const char ${id}[], ${id}_end[];\n")
  # A compiler cache may not look behind .incbin, so the source itself changes with each file.
  file(SHA1 ${path} sum)
  string(APPEND entries "{\"${name}\", {${id}, ${id}_end}},  // ${sum}\n")
endforeach()

set(assets_source ${PROJECT_BINARY_DIR}/embedded_assets.cpp)
file(CONFIGURE OUTPUT ${assets_source} @ONLY CONTENT [[
#include "base/assets.h"
@blobs@
std::span<const muster::Asset> muster::assets() {
  static const Asset all[] = {@entries@};
  return all;
}
]])
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${asset_paths})
