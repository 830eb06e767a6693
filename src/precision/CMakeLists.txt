set(glue gpu_product.cpp measure.cpp report.cpp)
weft_library(precision
  SOURCES ${glue} cpu_product.cpp normal_numbers.cpp operands.cpp quantized.cpp reference.cpp
  USES weft_engine)
target_compile_definitions(weft_precision PRIVATE WEFT_VERSION="${PROJECT_VERSION}" WEFT_SYSTEM="${CMAKE_SYSTEM_NAME}")
# They only prepare and describe what is timed, so optimising them would only slow the build.
set_source_files_properties(${glue} PROPERTIES COMPILE_OPTIONS -O0)
