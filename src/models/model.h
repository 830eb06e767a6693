#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "files/folder.h"
#include "files/gguf.h"
#include "graph/backend.h"
#include "graph/graph.h"
#include "graph/sampling.h"
#include "models/config.h"

namespace weft {

// A checked model, ready for a back end. No matrix has been read yet.
struct Model {
  std::string architecture;  // GGUF's name, such as "llama"
  Config config;
  Graph graph;
  StoredTensors tensors;  // by GGUF's names: each of the graph's weights in its declared shape, and `other_tensors`
  Metadata metadata;      // a GGUF file's own; a checkpoint's is translated, and lacks the tokenizer
  std::vector<Token> stop_tokens;  // those the files name by id; a tokenizer may know more
  Sampling sampling;               // what the model recommends; greedy if it does not say

  // The longest context, which may be more than the one it opens with.
  uint32_t longest_context() const { return config.long_context ? config.long_context->length : config.context_length; }
  // Switches to the longest context if `length` needs it.
  void extend_context(uint32_t length);

  uint64_t parameters() const;
  uint64_t stored_bytes() const;
};

// These refuse, by name, whatever is missing, inconsistent or not implemented. They need no tokenizer.
Task<Model> open_model(Gguf gguf);
// A Hugging Face folder: config.json, safetensors, and perhaps generation_config.json.
Task<Model> open_model(const Folder& checkpoint);
// A GGUF file or a checkpoint folder, as `resolve_model` returns. Native only.
Model open_local_model(const std::filesystem::path& path);

}  // namespace weft
