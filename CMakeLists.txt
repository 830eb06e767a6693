cmake_minimum_required(VERSION 3.29)
project(weft VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The presets compile each target as one file, since most of the time goes to headers.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
include(cmake/targets.cmake)

# In dependency order: a folder includes only from those before it.
set(folders src/base src/formats src/files src/text src/graph src/cpu src/webgpu src/attention src/models
            src/engine src/chat)
if(EMSCRIPTEN)
  list(APPEND folders src/validate apps/wasm)
else()
  enable_testing()
  include(cmake/httplib.cmake)
  list(APPEND folders src/validate src/quantize src/precision apps/server apps/cli tests bench)
endif()
foreach(folder ${folders})
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
