#pragma once

#include <string_view>

#include "graph/scope.h"
#include "models/checkpoint.h"
#include "models/config.h"
#include "models/header.h"

namespace weft {

// All that is particular to one kind of model.
struct Family {
  std::string_view architecture;  // in GGUF
  std::string_view model_type;    // in config.json
  std::string_view module;        // what a checkpoint's tensor names start with

  void (*import)(Checkpoint& checkpoint);
  Task<Config> (*configure)(Header& header);
  Tensor (*forward)(const Scope& model, const Config& config);

  std::string_view multimodal_type;  // the `model_type` of checkpoints that have this as their language model
};

extern const Family kGemma3;
extern const Family kGemma4;
extern const Family kGpt2;
extern const Family kLfm2;
extern const Family kLlama;
extern const Family kMistral;
extern const Family kNanbeige;
extern const Family kPhi3;
extern const Family kQwen2;
extern const Family kQwen3;
extern const Family kQwen35;
extern const Family kSmolLm3;

// These refuse an unknown name.
const Family& family_of_architecture(std::string_view architecture);
const Family& family_of_model_type(std::string_view model_type);

}  // namespace weft
