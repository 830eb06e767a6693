find_package(CLI11 CONFIG REQUIRED)
find_library(EDIT_LIBRARY edit REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(weft ${sources})
set_target_properties(weft PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# CLI11_COMPILE leaves CLI11's definitions to cli11.cpp. The commands are glue, and gain nothing from -O3.
target_compile_definitions(weft PRIVATE CLI11_COMPILE WEFT_VERSION="${PROJECT_VERSION}")
target_compile_options(weft PRIVATE -O1)
target_link_libraries(weft PRIVATE weft_chat weft_precision weft_quantize weft_validate CLI11::CLI11)
target_link_libraries(weft PRIVATE weft_attention weft_server ${EDIT_LIBRARY})
