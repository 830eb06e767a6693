if(EMSCRIPTEN)
  # The lab page only scores logits and reports.
  weft_library(validate SOURCES presentation.cpp report.cpp score.cpp statistics.cpp workload.cpp USES weft_engine)
  target_compile_options(weft_validate PRIVATE -Oz)
  return()
endif()

weft_library(validate
  SOURCES browser.cpp candidate.cpp chromium.cpp layers.cpp page.cpp presentation.cpp reference.cpp report.cpp score.cpp
          statistics.cpp subject.cpp validate.cpp workload.cpp
  USES weft_engine weft_httplib)
