#pragma once

#include <string>
#include <vector>

#include "validate/candidate.h"
#include "validate/layers.h"

namespace weft::validate {

struct ScoredCandidate {
  CandidateInfo info;
  Fidelity fidelity;

  std::string label() const { return info.weights.name + " " + info.run_kind; }
};

struct ModelLayers {
  std::string model;
  std::vector<LayerError> layers;
};

struct Report {
  Identity source;
  Pieces pieces;
  Workload workload;
  std::vector<ScoredCandidate> candidates;
  std::vector<ModelLayers> models;  // those that could be compared with the source layer by layer
};

// A candidate's mean KL less an earlier one's, on the same tokens.
struct Difference {
  size_t candidate;
  size_t earlier;
  Phase phase;
  Estimate kl;
};

std::vector<Difference> differences(const Report& report);

// What the report covers, in a few sentences.
std::string scope(const Report& report);

// A token in its place, as valid UTF-8.
struct TokenInContext {
  std::string context;  // ends with the token
  std::string source_next;
  std::string candidate_next;
};

TokenInContext in_context(const Report& report, const TokenScore& token);

// Bytes that are no part of a character become U+FFFD.
std::string valid_utf8(std::string_view bytes);

std::string to_json(const Report& report);
// For a terminal.
std::string to_text(const Report& report);
// One page that needs no other file and runs no script.
std::string to_html(const Report& report);

}  // namespace weft::validate
