#pragma once

#include <cstdint>
#include <string_view>

// GGUF's keys for a model's hyperparameters, less the architecture's name that goes before each.
namespace weft::keys {

// A count from 1 to `limit`. The limits are well above any real model's, and keep products of sizes from overflowing.
struct Count {
  std::string_view name;
  uint32_t limit;
};

struct Real {
  std::string_view name;
  double least;
  double most;
};

inline constexpr Count kVocabulary{"vocab_size", 1U << 22U};
inline constexpr Count kContextLength{"context_length", 1U << 24U};
inline constexpr Count kWidth{"embedding_length", 1U << 16U};
inline constexpr Count kMlpWidth{"feed_forward_length", 1U << 18U};
inline constexpr Count kLayers{"block_count", 512};
inline constexpr Count kPasses{"num_loops", 16};
inline constexpr Count kHeads{"attention.head_count", 1024};
inline constexpr Count kKvHeads{"attention.head_count_kv", 1024};
inline constexpr Count kKeySize{"attention.key_length", 1024};
inline constexpr Count kValueSize{"attention.value_length", 1024};
inline constexpr Count kWindow{"attention.sliding_window", 1U << 31U};
inline constexpr Count kRopeSize{"rope.dimension_count", 1024};

inline constexpr Real kLayerNormEpsilon{"attention.layer_norm_epsilon", 0, 1};
inline constexpr Real kRmsNormEpsilon{"attention.layer_norm_rms_epsilon", 0, 1};
inline constexpr Real kRopeBase{"rope.freq_base", 1, 1e30};
inline constexpr Real kRopeScalingFactor{"rope.scaling.factor", 0, 1e9};

inline constexpr std::string_view kRopeScalingType = "rope.scaling.type";

}  // namespace weft::keys
