#include "models/checkpoint.h"

#include <algorithm>
#include <utility>

#include "models/tensor_views.h"

namespace weft {

Checkpoint::Checkpoint(Settings config, Safetensors tensors, std::string_view architecture, std::string_view module)
    : config_(std::move(config)),
      remaining_(std::move(tensors)),
      key_prefix_(std::string(architecture) + "."),
      tensor_prefix_(std::string(module) + ".") {
  const auto has_prefix = [&](const auto& entry) { return entry.first.starts_with(tensor_prefix_); };
  if (std::ranges::none_of(remaining_.tensors, has_prefix) && std::ranges::none_of(remaining_.unreadable, has_prefix)) {
    tensor_prefix_.clear();
  }
  gguf_.metadata.set("general.architecture", std::string(architecture));
}

void Checkpoint::set(std::string_view key, MetadataValue value) {
  gguf_.metadata.set(key_prefix_ + std::string(key), std::move(value));
}

uint32_t Checkpoint::count(keys::Count key) const {
  return gguf_.metadata.get<uint32_t>(key_prefix_ + std::string(key.name));
}

uint32_t Checkpoint::copy(keys::Count key, std::string_view config_key, std::optional<uint32_t> fallback) {
  const auto value = static_cast<uint32_t>(config_.integer(config_key, 1, key.limit, fallback));
  set(key.name, value);
  return value;
}

void Checkpoint::copy(keys::Real key, std::string_view config_key, double fallback) {
  set(key.name, static_cast<float>(config_.number(config_key, key.least, key.most, fallback)));
}

void Checkpoint::move_tensor(const std::string& gguf_name, const std::string& name, Layout layout) {
  const StoredTensor* found = remaining_.find(name);
  if (found == nullptr) fail(ErrorKind::corrupt_file, "tensor {} is missing", name);
  StoredTensor tensor = *found;
  // A tensor that cannot be rearranged has the wrong shape, and is refused when the shapes are checked.
  if (!tensor.shape.empty() && tensor.bytes->size() > 0) {
    if (layout == Layout::transposed && tensor.shape.size() == 2) tensor = transpose(tensor);
    if (layout == Layout::rotary) {
      const uint32_t head_size = count(keys::kKeySize);
      if (head_size > 0 && tensor.shape.front() % head_size == 0) tensor = pair_rotary_rows(tensor, head_size);
    }
  }
  add(gguf_name, std::move(tensor));
  original_names_[gguf_name] = name;
  remaining_.tensors.erase(name);
}

void Checkpoint::take(const Rename& weight) {
  const std::string gguf_name(weight.gguf);
  const std::string name = tensor_prefix_ + std::string(weight.checkpoint);
  move_tensor(gguf_name + ".weight", name + ".weight", weight.layout);
  if (weight.bias) move_tensor(gguf_name + ".bias", name + ".bias", weight.layout);
}

void Checkpoint::take_layers(std::string_view list, std::initializer_list<Rename> weights) {
  for (uint32_t layer = 0; layer < count(keys::kLayers); ++layer) {
    const std::string index = "." + std::to_string(layer) + ".";
    for (const Rename& weight : weights) {
      take({("blk" + index).append(weight.gguf), (std::string(list) + index).append(weight.checkpoint), weight.bias,
            weight.layout});
    }
  }
}

void Checkpoint::take_embedding_and_head(std::string_view embedding, bool tied_by_default) {
  const std::string head = "lm_head.weight";
  const bool tied = config_.flag("tie_word_embeddings", tied_by_default);
  const bool has_head = remaining_.find(head) != nullptr;
  if (tied && has_head && remaining_.find(tensor_prefix_ + std::string(embedding) + ".weight") == nullptr) {
    move_tensor("token_embd.weight", head, Layout::same);  // a writer may keep either name of a shared tensor
    return;
  }
  take({"token_embd", embedding});
  // As in transformers, a stored head is used even if the config calls it tied.
  if (has_head || !tied) move_tensor("output.weight", head, Layout::same);
}

void Checkpoint::add(std::string name, StoredTensor tensor) {
  gguf_.tensors.insert_or_assign(std::move(name), std::move(tensor));
}

void Checkpoint::drop_ending_with(std::string_view suffix) {
  const auto matches = [&](const auto& entry) { return entry.first.ends_with(suffix); };
  std::erase_if(remaining_.tensors, matches);
  std::erase_if(remaining_.unreadable, matches);
}

Gguf Checkpoint::finish() {
  if (remaining_.tensors.empty() && remaining_.unreadable.empty()) return std::move(gguf_);
  fail(ErrorKind::unsupported, "tensor {} is no part of the model that config.json describes, as Weft implements it",
       remaining_.tensors.empty() ? remaining_.unreadable.begin()->first : remaining_.tensors.begin()->first);
}

std::string Checkpoint::original_name(const std::string& gguf_name) const {
  const auto entry = original_names_.find(gguf_name);
  return entry == original_names_.end() ? gguf_name : entry->second;
}

}  // namespace weft
