#include "models/random_model.h"

#include <array>
#include <utility>

#include "base/error.h"
#include "models/describe_model.h"
#include "models/keys.h"
#include "models/random_tensor.h"

namespace weft {
namespace {

struct Shape {
  std::string_view name;
  uint32_t layers, passes, width, heads, kv_heads, head_size, mlp_width, vocabulary;
  bool tied_head;
};

// The last three have only the sizes of their namesakes: they are Llamas.
constexpr auto kShapes = std::to_array<Shape>({
    {"tiny", 2, 1, 128, 2, 1, 64, 256, 512, false},
    {"smollm2-135m", 30, 1, 576, 9, 3, 64, 1536, 49152, true},
    {"llama-3.2-1b", 16, 1, 2048, 32, 8, 64, 8192, 128256, true},
    {"nanbeige4.2-3b", 22, 2, 3072, 48, 8, 128, 10752, 166144, false},
    {"nanbeige4.2-3b-unrolled", 44, 1, 3072, 48, 8, 128, 10752, 166144, false},  // for engines without loops
    {"qwen3-0.6b", 28, 1, 1024, 16, 8, 128, 3072, 151936, true},
    {"qwen2.5-0.5b", 24, 1, 896, 14, 2, 64, 4864, 151936, true},
    {"gemma-3-270m", 18, 1, 640, 4, 1, 256, 2048, 262144, true},
});

constexpr uint32_t kContextLength = 32768;
constexpr uint32_t kSpecialTokens = 3 + 256;  // <unk>, <s>, </s> and the bytes

const Shape& find_shape(std::string_view name) {
  std::string known;
  for (const Shape& shape : kShapes) {
    if (shape.name == name) return shape;
    known.append(known.empty() ? "" : ", ").append(shape.name);
  }
  fail(ErrorKind::invalid_input, "unknown shape \"{:.60}\" (there are {})", name, known);
}

Metadata hyperparameters(const Shape& shape) {
  const std::string architecture = shape.passes > 1 ? "nanbeige" : "llama";
  Metadata metadata;
  metadata.set("general.architecture", architecture);
  metadata.set("general.name", std::string(shape.name) + " with random weights");
  const auto set = [&](auto key, auto value) { metadata.set(architecture + "." + std::string(key.name), value); };
  set(keys::kVocabulary, shape.vocabulary);
  set(keys::kContextLength, kContextLength);
  set(keys::kLayers, shape.layers);
  if (shape.passes > 1) set(keys::kPasses, shape.passes);
  set(keys::kWidth, shape.width);
  set(keys::kMlpWidth, shape.mlp_width);
  set(keys::kHeads, shape.heads);
  set(keys::kKvHeads, shape.kv_heads);
  for (const keys::Count key : {keys::kKeySize, keys::kValueSize, keys::kRopeSize}) set(key, shape.head_size);
  set(keys::kRmsNormEpsilon, 1e-5F);
  return metadata;
}

// A SentencePiece vocabulary that spells any text in bytes.
void add_vocabulary(uint32_t size, Metadata& metadata) {
  enum TokenType : uint8_t { kNormal = 1, kUnknown = 2, kControl = 3, kByte = 6 };
  std::vector<std::string> tokens = {"<unk>", "<s>", "</s>"};
  std::vector<int32_t> types = {kUnknown, kControl, kControl};
  for (uint32_t byte = 0; byte < 256; ++byte)
    tokens.push_back(format_message("<0x{:02X}>", std::make_format_args(byte)));
  types.resize(kSpecialTokens, kByte);
  tokens.emplace_back("▁");
  while (tokens.size() < size) tokens.push_back("▁t" + std::to_string(tokens.size()));
  types.resize(size, kNormal);

  metadata.set("tokenizer.ggml.model", std::string("llama"));
  metadata.set("tokenizer.ggml.tokens", std::move(tokens));
  metadata.set("tokenizer.ggml.scores", std::vector<float>(size));
  metadata.set("tokenizer.ggml.token_type", std::move(types));
  metadata.set("tokenizer.ggml.unknown_token_id", uint32_t{0});
  metadata.set("tokenizer.ggml.bos_token_id", uint32_t{1});
  metadata.set("tokenizer.ggml.eos_token_id", uint32_t{2});
}

}  // namespace

std::vector<std::string> shape_names() {
  std::vector<std::string> names;
  names.reserve(kShapes.size());
  for (const Shape& shape : kShapes) names.emplace_back(shape.name);
  return names;
}

Model random_model(std::string_view shape_name, TensorType type, uint64_t seed) {
  const Shape& shape = find_shape(shape_name);
  Gguf gguf{.metadata = hyperparameters(shape)};
  add_vocabulary(shape.vocabulary, gguf.metadata);

  // These come first because the graph depends on which of them there are.
  uint64_t tensor_seed = seed << 16U;
  const auto add_table = [&](const char* name) {
    gguf.tensors[name] = random_matrix({shape.vocabulary, shape.width, type, tensor_seed++, kSpecialTokens});
  };
  add_table("token_embd.weight");
  if (!shape.tied_head) add_table("output.weight");

  Model model = describe_model(std::move(gguf)).get();  // reads nothing, so it never suspends
  for (const auto& [name, sizes] : model.graph.weights) {
    if (model.tensors.contains(name)) continue;
    model.tensors[name] = sizes.size() == 1 ? random_norm_weights(sizes[0], tensor_seed++)
                                            : random_matrix({sizes[0], sizes[1], type, tensor_seed++});
  }
  return model;
}

}  // namespace weft
