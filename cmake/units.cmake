# Compiles each folder's sources as one unit, as the lint reads them: most of the time goes to the headers that they
# share. With -DMUSTER_UNITY=OFF each file is compiled alone, which rebuilds less after an edit.
option(MUSTER_UNITY "Compile each folder as one unit" ON)

function(compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${MUSTER_UNITY} UNITY_BUILD_MODE GROUP)
  foreach(source ${ARGN})
    get_filename_component(folder ${source} DIRECTORY)
    file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${folder})
    string(MAKE_C_IDENTIFIER ${folder} unit)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${unit})
  endforeach()
endfunction()
