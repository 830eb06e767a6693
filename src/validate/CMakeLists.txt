if(EMSCRIPTEN)
  # The lab page only scores logits and reports.
  weft_library(validate SOURCES presentation.cpp report.cpp score.cpp statistics.cpp workload.cpp USES weft_engine)
  target_compile_options(weft_validate PRIVATE -Oz)
  return()
endif()

set(glue browser.cpp candidate.cpp chromium.cpp page.cpp presentation.cpp reference.cpp report.cpp subject.cpp validate.cpp
         workload.cpp)
weft_library(validate SOURCES ${glue} layers.cpp score.cpp statistics.cpp USES weft_engine weft_httplib)
# Their time goes to the libraries that they call, so optimising them would only slow the build.
set_source_files_properties(${glue} PROPERTIES COMPILE_OPTIONS -O0)
