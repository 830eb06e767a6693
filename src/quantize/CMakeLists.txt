set(glue calibrate.cpp corpus.cpp output.cpp quantize.cpp record.cpp source.cpp work_folder.cpp)
weft_library(quantize
  SOURCES ${glue} budget.cpp conversion.cpp dense.cpp derivatives.cpp fit.cpp metric.cpp network.cpp regression.cpp
          rounding.cpp sensitivity.cpp
  USES weft_validate)
# Their time goes to what they call, so optimising them would only slow the build.
set_source_files_properties(${glue} budget.cpp conversion.cpp fit.cpp PROPERTIES COMPILE_OPTIONS -O0)
