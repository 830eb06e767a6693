add_library(weft_options INTERFACE)
target_include_directories(weft_options INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(weft_options INTERFACE -Wall -Wextra -Wno-missing-field-initializers)

# weft_library(NAME SOURCES file... [USES target...]) declares the folder's library, weft_NAME.
function(weft_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  add_library(weft_${name} STATIC ${arg_SOURCES})
  target_link_libraries(weft_${name} PUBLIC weft_options ${arg_USES})
endfunction()

# Keeps these sources out of a unity build.
function(weft_compile_apart)
  set_source_files_properties(${ARGN} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()
