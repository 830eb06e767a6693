#include "models/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace weft {
namespace {

constexpr float kDefaultBase = 10000;
constexpr double kLeastFactor = 1e-3;
constexpr keys::Real kOldScalingFactor{"rope.scale_linear", 0, keys::kRopeScalingFactor.most};

double base_frequency(double base, uint32_t pair, uint32_t head_size) {
  return std::pow(base, -2.0 * pair / head_size);
}

double read_factor(const Settings& rope, std::string_view key) {
  return rope.number(key, kLeastFactor, keys::kRopeScalingFactor.most);
}

// Pairs that turned few times over the original context are slowed by `factor`, those that turned often are left
// alone, and those between are blended.
std::vector<float> llama3_divisors(const Settings& rope, double base, uint32_t head_size) {
  const double factor = read_factor(rope, "factor");
  const double few_turns = read_factor(rope, "low_freq_factor");
  const double many_turns = rope.number("high_freq_factor", few_turns, keys::kRopeScalingFactor.most);
  const double context = rope.number("original_max_position_embeddings", 1, keys::kContextLength.limit);
  std::vector<float> divisors(head_size / 2);
  for (uint32_t pair = 0; pair < divisors.size(); ++pair) {
    const double turns = context * base_frequency(base, pair, head_size) / (2 * std::numbers::pi);
    const double kept = turns >= many_turns ? 1 : std::max(0.0, (turns - few_turns) / (many_turns - few_turns));
    divisors[pair] = static_cast<float>(1 / (kept + (1 - kept) / factor));
  }
  return divisors;
}

}  // namespace

void import_rope(Checkpoint& checkpoint, uint32_t head_size) {
  const Settings& config = checkpoint.config();
  const Settings rope = config.object(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  config.require_off({"rope_interleaved"});
  rope.require_off({"full_attention", "sliding_attention"});
  for (const Settings* place : {&config, &rope}) {
    if (place->number("partial_rotary_factor", 0, 1, 1) != 1) place->refuse("partial_rotary_factor");
  }

  const Settings& theta_place = rope.has("rope_theta") ? rope : config;
  const double base = theta_place.number("rope_theta", keys::kRopeBase.least, keys::kRopeBase.most, kDefaultBase);
  checkpoint.set(keys::kRopeBase.name, static_cast<float>(base));
  checkpoint.set(keys::kRopeSize.name, head_size);

  const std::string_view type_key = rope.has("rope_type") ? "rope_type" : "type";
  const std::string type = rope.text(type_key, "default");
  if (type == "linear") {
    checkpoint.set(keys::kRopeScalingType, type);
    checkpoint.set(keys::kRopeScalingFactor.name, static_cast<float>(read_factor(rope, "factor")));
  } else if (type == "llama3") {
    checkpoint.add(std::string(kRopeDivisors), store_floats(llama3_divisors(rope, base, head_size), {head_size / 2}));
  } else if (type != "default") {
    rope.refuse(type_key);
  }
  checkpoint.drop_ending_with("rotary_emb.inv_freq");
}

Task<std::vector<float>> read_rope_frequencies(Header& header, uint32_t head_size) {
  if (head_size % 2 != 0) fail(ErrorKind::corrupt_file, "RoPE needs an even head size, not {}", head_size);
  if (header.count(keys::kRopeSize, head_size) != head_size) header.refuse(keys::kRopeSize.name);
  const double base = header.real(keys::kRopeBase, kDefaultBase);

  const std::string type = header.text(keys::kRopeScalingType, "linear");
  if (type != "linear" && type != "none") header.refuse(keys::kRopeScalingType);
  float factor = header.real(keys::kRopeScalingFactor, header.real(kOldScalingFactor, 0));
  if (factor == 0 || type == "none") factor = 1;

  std::vector<float> divisors(head_size / 2, 1);
  if (const StoredTensor* stored = header.tensor(kRopeDivisors)) {
    if (stored->shape != std::vector<uint64_t>{divisors.size()}) {
      fail(ErrorKind::corrupt_file, "tensor {} should have shape [{}]", kRopeDivisors, divisors.size());
    }
    divisors = co_await read_floats(*stored);
  }

  std::vector<float> frequencies(divisors.size());
  for (uint32_t pair = 0; pair < divisors.size(); ++pair) {
    const double divisor = double{factor} * divisors[pair];
    if (!std::isfinite(divisor) || divisor < kLeastFactor / 2) {
      fail(ErrorKind::corrupt_file, "{} and {} divide a frequency by {}", keys::kRopeScalingFactor.name, kRopeDivisors,
           divisor);
    }
    frequencies[pair] = static_cast<float>(base_frequency(base, pair, head_size) / divisor);
  }
  co_return frequencies;
}

}  // namespace weft
