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
inline constexpr Count kOriginalContext{"rope.scaling.original_context_length", kContextLength.limit};
inline constexpr Count kWindowPattern{"attention.sliding_window_pattern", kLayers.limit};
inline constexpr Count kLocalKeySize{"attention.key_length_swa", 1024};
inline constexpr Count kLocalValueSize{"attention.value_length_swa", 1024};
inline constexpr Count kLocalRopeSize{"rope.dimension_count_swa", 1024};
inline constexpr Count kSharingLayers{"attention.shared_kv_layers", kLayers.limit};
inline constexpr Count kLayerEmbeddingWidth{"embedding_length_per_layer_input", 4096};
inline constexpr Count kShortConvTaps{"shortconv.l_cache", 16};
inline constexpr Count kDeltaTaps{"ssm.conv_kernel", 16};
inline constexpr Count kDeltaHeadSize{"ssm.state_size", 1024};
inline constexpr Count kDeltaKeyHeads{"ssm.group_count", 256};
inline constexpr Count kDeltaValueHeads{"ssm.time_step_rank", 256};
inline constexpr Count kDeltaWidth{"ssm.inner_size", 1U << 18U};

inline constexpr Real kLayerNormEpsilon{"attention.layer_norm_epsilon", 0, 1};
inline constexpr Real kRmsNormEpsilon{"attention.layer_norm_rms_epsilon", 0, 1};
inline constexpr Real kRopeBase{"rope.freq_base", 1, 1e30};
inline constexpr Real kLocalRopeBase{"rope.freq_base_swa", 1, 1e30};
inline constexpr Real kLogitSoftcap{"final_logit_softcapping", 0, 1e6};
inline constexpr Real kRopeScalingFactor{"rope.scaling.factor", 0, 1e9};

inline constexpr std::string_view kRopeScalingType = "rope.scaling.type";
inline constexpr std::string_view kRopeSections = "rope.dimension_sections";

}  // namespace weft::keys
