#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "validate/browser.h"
#include "validate/report.h"

namespace weft::validate {

// Where Weft runs a model.
struct Place {
  LoadOptions load;
  bool in_browser = false;  // on its GPU, whatever `load.device` says
  bool if_offered = false;  // a tier that the device lacks is then passed over
};

struct Options {
  Location source;  // a model, or a saved reference
  std::optional<PromptFile> prompts;
  std::optional<std::string_view> text;
  Windows windows{.size = 0};  // 0 for the usual size, or the source's context if that is less
  uint32_t decode_tokens = 32;

  std::vector<Location> models;  // each is run in each of `places`
  std::vector<Place> places;
  std::vector<Location> onnx_exports;
  std::vector<std::filesystem::path> logit_files;

  BrowserOptions browser;
  std::filesystem::path cache;
  uint32_t threads = 0;

  std::function<Progress(const std::string& label)> progress;
  std::function<void(std::string_view line)> tell;
};

// One run of `weft validate`. Its stages take turns, so that it needs only as much memory as the largest.
class Validation {
 public:
  // Opens and checks every input, and computes nothing.
  explicit Validation(Options options);

  bool source_is_saved() const { return !source_; }
  std::vector<std::filesystem::path> input_files() const;
  std::string requests_json() const;
  // Computes the source's reference the first time.
  const Baseline& baseline();
  Report run();

 private:
  void open_source();
  void check_fits(const Subject& model) const;
  Reference reference_of(const Subject& model) const;
  void add_layers(const Subject& model, Report& report) const;
  void add_runs(const Subject& model, Report& report);
  std::optional<Candidate> open(const Subject& model, const Place& place);
  ScoredCandidate scored(const Candidate& candidate, const Reference* exact) const;
  Browser& browser();

  Options options_;
  std::optional<Subject> source_;
  Baseline baseline_;
  std::vector<Subject> models_;
  std::vector<OnnxExport> onnx_exports_;
  std::vector<Candidate> logit_files_;
  std::optional<Browser> browser_;
};

}  // namespace weft::validate
