weft_library(models
  SOURCES blocks.cpp checkpoint.cpp family.cpp generation_defaults.cpp header.cpp llama_like.cpp model.cpp
          random_model.cpp random_tensor.cpp rope.cpp row_source.cpp settings.cpp tensor_views.cpp
          gemma3.cpp gemma4.cpp gpt2.cpp lfm2.cpp llama.cpp nanbeige.cpp phi3.cpp qwen.cpp qwen35.cpp smollm3.cpp
  USES weft_files weft_graph)
if(NOT EMSCRIPTEN)
  target_sources(weft_models PRIVATE local_model.cpp)
endif()
# These families use the same names for their parts.
weft_compile_apart(gpt2.cpp llama.cpp nanbeige.cpp)
