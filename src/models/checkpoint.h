#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "files/gguf.h"
#include "files/safetensors.h"
#include "models/keys.h"
#include "models/settings.h"

namespace weft {

enum class Layout : uint8_t {
  same,
  rotary,      // rows in half-split RoPE order
  transposed,  // a Conv1D's [inputs, outputs]
  less_one,    // a norm's scale, stored as its difference from 1
  filter,      // a convolution's [channels, 1, taps]
};

// A weight's two names, less ".weight" or ".bias".
struct Rename {
  std::string_view gguf;
  std::string_view checkpoint;
  bool bias = false;
  Layout layout = Layout::same;
};

// A Hugging Face checkpoint being presented as a GGUF file. A family moves across everything it understands.
class Checkpoint {
 public:
  // `module` is what the class with the head calls the one without, such as "model". Tensor names may omit it.
  Checkpoint(Settings config, Safetensors tensors, std::string_view architecture, std::string_view module);

  // Narrows a multimodal checkpoint to its language model, whose sizes are in `text_config`.
  void keep_language_model();

  const Settings& config() const { return config_; }
  // These read back a key that was set.
  uint32_t count(keys::Count key) const;
  float real(keys::Real key) const;

  // These set a key of the architecture's. `copy` takes the value from config.json.
  void set(std::string_view key, MetadataValue value);
  template <class T>
  void set(std::string_view key, std::vector<T> items) {
    set(key, MetadataValue(MetadataArray{std::move(items)}));
  }
  uint32_t copy(keys::Count key, std::string_view config_key, std::optional<uint32_t> fallback = {});
  void copy(keys::Real key, std::string_view config_key, double fallback);

  // These take tensors that must be there. Layers need the layer count set, and the rotary layout the head size.
  void take(const Rename& weight);
  void take_layers(std::string_view list, std::initializer_list<Rename> weights);
  void take_layer(uint32_t layer, std::initializer_list<Rename> weights, std::string_view list = "layers");
  // The same for a tensor whose names are given whole.
  void take_bare(uint32_t layer, std::string_view gguf, std::string_view checkpoint);
  void take_embedding_and_head(std::string_view embedding, bool tied_by_default);

  // A tensor that was taken, to be replaced by a view of itself.
  StoredTensor& taken(uint32_t layer, std::string_view name);

  void add(std::string name, StoredTensor tensor);
  // Drops buffers that some checkpoints store although they follow from the config.
  void drop_ending_with(std::string_view suffix);
  void drop_starting_with(std::string_view prefix);

  // Refuses any tensor that was not taken, as it stands for something that the family does not compute.
  Gguf finish();
  // For messages: the checkpoint's name for a tensor.
  std::string original_name(const std::string& gguf_name) const;

 private:
  void move_tensor(const std::string& gguf_name, const std::string& name, Layout layout);
  void drop(const std::function<bool(const std::string& name)>& matches);

  Settings config_;
  std::optional<bool> tied_;  // if a multimodal checkpoint says so above its text_config
  Safetensors remaining_;
  std::string key_prefix_;
  std::string tensor_prefix_;
  Gguf gguf_;
  std::map<std::string, std::string, std::less<>> original_names_;
};

}  // namespace weft
