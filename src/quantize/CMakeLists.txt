if(NOT EMSCRIPTEN)
  weft_library(quantize SOURCES quantize.cpp source.cpp USES weft_models weft_text)
endif()
