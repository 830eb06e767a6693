add_library(weft_javascript OBJECT javascript.cpp js_device.cpp)
target_link_libraries(weft_javascript PUBLIC weft_options embind)
target_link_options(
  weft_javascript INTERFACE
  --no-entry
  # Higher levels run binaryen, which takes minutes to save a few percent, and Emscripten's own copy is too old to work.
  -O1
  -sMODULARIZE -sEXPORT_ES6
  # web/src fetches and compiles the module, so the loader needs no Node code for bundlers to trip over.
  -sENVIRONMENT=web,worker -sINCOMING_MODULE_JS_API=instantiateWasm
  -sFILESYSTEM=0
  -sDYNAMIC_EXECUTION=0  # no eval, which content security policies forbid
  -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=4GB -sINITIAL_HEAP=32MB -sSTACK_SIZE=4MB)

add_executable(weft_wasm exports.cpp fidelity.cpp js_folder.cpp)
target_link_libraries(weft_wasm PRIVATE weft_javascript weft_chat weft_validate)
set_target_properties(weft_wasm PROPERTIES OUTPUT_NAME weft)

# The attention operator alone, for pages that run no language model.
add_executable(weft_attention_wasm attention_exports.cpp)
target_link_libraries(weft_attention_wasm PRIVATE weft_javascript weft_attention)
set_target_properties(weft_attention_wasm PROPERTIES OUTPUT_NAME weft_attention)

set_target_properties(weft_wasm weft_attention_wasm PROPERTIES SUFFIX .js RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
