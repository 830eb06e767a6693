cmake_minimum_required(VERSION 3.29)
project(weft VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
include(cmake/targets.cmake)

# In dependency order: a folder includes only from those before it.
foreach(folder src/base src/formats src/files src/text src/graph src/webgpu src/cpu src/models src/engine src/chat
               src/quantize apps/cli apps/wasm tests)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
