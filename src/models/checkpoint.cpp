#include "models/checkpoint.h"

#include <algorithm>
#include <utility>

#include "models/tensor_views.h"

namespace weft {
namespace {

constexpr std::string_view kNestedPrefix = "model.language_model.";

std::string in_layer(std::string_view list, uint32_t layer, std::string_view name) {
  return (std::string(list) + "." + std::to_string(layer) + ".").append(name);
}

}  // namespace

Checkpoint::Checkpoint(Settings config, Safetensors tensors, std::string_view architecture, std::string_view module)
    : config_(std::move(config)),
      remaining_(std::move(tensors)),
      key_prefix_(std::string(architecture) + "."),
      tensor_prefix_(std::string(module) + ".") {
  const auto has_prefix = [&](const auto& entry) { return entry.first.starts_with(tensor_prefix_); };
  if (std::ranges::none_of(remaining_.tensors, has_prefix) && std::ranges::none_of(remaining_.unreadable, has_prefix)) {
    tensor_prefix_.clear();
  }
  // A language model saved out of a multimodal one may keep its names.
  if (std::ranges::any_of(remaining_.tensors,
                          [](const auto& entry) { return entry.first.starts_with(kNestedPrefix); })) {
    tensor_prefix_ = kNestedPrefix;
  }
  gguf_.metadata.set("general.architecture", std::string(architecture));
}

void Checkpoint::keep_language_model() {
  if (config_.has("tie_word_embeddings")) tied_ = config_.flag("tie_word_embeddings", false);
  config_ = config_.object("text_config");
  drop([](const std::string& name) {
    return name.find("language_model.") == std::string::npos && !name.starts_with("lm_head.");
  });
  // transformers has nested the two modules both ways.
  const bool outer = !remaining_.tensors.empty() && remaining_.tensors.begin()->first.starts_with("language_model.");
  tensor_prefix_ = outer ? "language_model.model." : kNestedPrefix;
}

void Checkpoint::set(std::string_view key, MetadataValue value) {
  gguf_.metadata.set(key_prefix_ + std::string(key), std::move(value));
}

uint32_t Checkpoint::count(keys::Count key) const {
  return gguf_.metadata.get<uint32_t>(key_prefix_ + std::string(key.name));
}

float Checkpoint::real(keys::Real key) const { return gguf_.metadata.get<float>(key_prefix_ + std::string(key.name)); }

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
    if (layout == Layout::less_one) tensor = map_values(tensor, [](float value) { return value + 1; });
    if (layout == Layout::filter && tensor.shape.size() == 3 && tensor.shape[1] == 1)
      tensor.shape.erase(tensor.shape.begin() + 1);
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
  for (uint32_t layer = 0; layer < count(keys::kLayers); ++layer) take_layer(layer, weights, list);
}

void Checkpoint::take_layer(uint32_t layer, std::initializer_list<Rename> weights, std::string_view list) {
  for (const Rename& weight : weights) {
    take({in_layer("blk", layer, weight.gguf), in_layer(list, layer, weight.checkpoint), weight.bias, weight.layout});
  }
}

void Checkpoint::take_bare(uint32_t layer, std::string_view gguf, std::string_view checkpoint) {
  move_tensor(in_layer("blk", layer, gguf), tensor_prefix_ + in_layer("layers", layer, checkpoint), Layout::same);
}

StoredTensor& Checkpoint::taken(uint32_t layer, std::string_view name) {
  return gguf_.tensors.at(in_layer("blk", layer, name));
}

void Checkpoint::take_embedding_and_head(std::string_view embedding, bool tied_by_default) {
  const std::string head =
      tensor_prefix_.starts_with("language_model.") ? "language_model.lm_head.weight" : "lm_head.weight";
  const bool tied = tied_.value_or(config_.flag("tie_word_embeddings", tied_by_default));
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

void Checkpoint::drop(const std::function<bool(const std::string&)>& matches) {
  std::erase_if(remaining_.tensors, [&](const auto& entry) { return matches(entry.first); });
  std::erase_if(remaining_.unreadable, [&](const auto& entry) { return matches(entry.first); });
}

void Checkpoint::drop_ending_with(std::string_view suffix) {
  drop([&](const std::string& name) { return name.ends_with(suffix); });
}

void Checkpoint::drop_starting_with(std::string_view prefix) {
  drop([&](const std::string& name) { return name.starts_with(prefix); });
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
