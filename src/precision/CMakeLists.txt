weft_library(precision
  SOURCES cpu_product.cpp gpu_product.cpp measure.cpp normal_numbers.cpp operands.cpp quantized.cpp reference.cpp
          report.cpp
  USES weft_engine)
target_compile_definitions(weft_precision PRIVATE WEFT_VERSION="${PROJECT_VERSION}" WEFT_SYSTEM="${CMAKE_SYSTEM_NAME}")
