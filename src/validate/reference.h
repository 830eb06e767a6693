#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "cpu/operands.h"
#include "validate/subject.h"
#include "validate/workload.h"

namespace weft::validate {

// Told how many tokens are done.
using Progress = std::function<void(uint64_t done_tokens, uint64_t total_tokens)>;

// A model's exact f32 logits for a workload. It keeps only what enters the output matrix, which is 50 to 100 times
// smaller and gives the logits back to the bit. So the model's layers are needed only once, and can then be let go.
struct Reference {
  StoredTensor head;                                   // the output matrix, mapped; no bytes if states are logits
  std::function<StoredTensor(size_t passage)> states;  // f32 [the passage's rows, the head's inputs]
  float softcap = 0;                                   // of the logits; 0 for none

  size_t vocabulary() const { return head.shape[0]; }
  // [the passage's rows, vocabulary]
  std::vector<float> logits(size_t passage, cpu::Workspace& workspace) const;
};

struct ReferenceOptions {
  std::filesystem::path cache;
  uint32_t threads = 0;
  Progress progress;
};

// Computes the passages that the cache lacks. `content_hash` stands for the model's weights there.
Reference compute_reference(const Model& model, std::string_view content_hash, const Workload& workload,
                            const ReferenceOptions& options);

// Where references are cached unless the user says otherwise.
std::filesystem::path default_cache();

// All that candidates are scored against. As a file, it stands in for the source model.
struct Baseline {
  Identity source;
  Pieces pieces;
  Workload workload;
  Reference reference;
};

void save_baseline(const Baseline& baseline, const std::filesystem::path& path);
// Empty if the path is something else, such as a model.
std::optional<Baseline> load_baseline(const std::filesystem::path& path);

}  // namespace weft::validate
