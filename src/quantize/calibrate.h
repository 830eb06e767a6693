#pragma once

#include <filesystem>
#include <optional>

#include "engine/load.h"
#include "quantize/corpus.h"
#include "quantize/fit.h"
#include "quantize/source.h"

namespace weft {

struct CalibrationOptions {
  std::optional<validate::PromptFile> text;  // by default the source writes its own
  size_t tokens = 0;
  uint32_t seed = 0;
  fitting::FitOptions fit;
  std::filesystem::path work_folder;
  LoadOptions load;  // where text is sampled and the result is scored; the fitting runs on `threads` of the CPU
  std::function<fitting::Progress(const std::string& stage, const std::string& unit)> progress;
};

struct HeldOutScore {
  double kl;
  std::optional<double> margin;  // half the 95% confidence interval
  double top1;                   // the share of tokens on which the likeliest is the source's
  uint64_t tokens;
};

// The stages of calibrated quantization. Each keeps its result in the work folder, and reuses one that is there.
class Calibration {
 public:
  // Reads or samples the text.
  Calibration(const Source& source, CalibrationOptions options);

  size_t tokens() const { return batch_.rows(); }
  std::string hash() const;
  std::string text() const;

  fitting::Types spend_bits(double bits);
  StoredTensors fit(const fitting::Types& types);
  // Against the source, on other text that the source wrote.
  HeldOutScore score(const StoredTensors& tensors) const;

 private:
  void gather_text();
  fitting::Passages openings(std::string_view json_lines, Token first) const;
  fitting::Network network() { return {model_.graph, model_.tensors, batch_, pool_}; }
  fitting::WorkFolder corpus_folder() const;
  const fitting::Sensitivity& sensitivity();

  const Source& source_;
  const Model& model_ = source_.model;
  CalibrationOptions options_;
  std::optional<Tokenizer> tokenizer_;
  fitting::WorkFolder folder_;
  fitting::Pool pool_;
  fitting::Corpus corpus_;
  fitting::Passages held_out_;
  fitting::Batch batch_;
  std::optional<fitting::Sensitivity> sensitivity_;
};

}  // namespace weft
