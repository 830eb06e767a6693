# Writes OUTPUT, which defines catalogue.h's `embedded`: the files in package/, and the state of the kernels' sources.
set(sources . ../webgpu)
execute_process(COMMAND git log -1 --format=%H -- ${sources} WORKING_DIRECTORY ${CMAKE_CURRENT_LIST_DIR}
                OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
execute_process(COMMAND git --no-optional-locks status --porcelain -- ${sources}
                WORKING_DIRECTORY ${CMAKE_CURRENT_LIST_DIR} OUTPUT_VARIABLE changes ERROR_QUIET)
set(dirty false)
if(changes OR NOT commit)
  set(dirty true)
endif()
if(NOT commit)
  set(commit unknown)
endif()
foreach(name manifest bench test)
  file(READ ${CMAKE_CURRENT_LIST_DIR}/package/${name}.json ${name})
endforeach()
file(CONFIGURE OUTPUT ${OUTPUT} @ONLY CONTENT [[
#include <string_view>
namespace weft::attention::embedded {
extern const std::string_view kCommit = "@commit@";
extern const bool kDirty = @dirty@;
extern const std::string_view kManifest = R"json(@manifest@)json";
extern const std::string_view kBenchCases = R"json(@bench@)json";
extern const std::string_view kTestCases = R"json(@test@)json";
}
]])
