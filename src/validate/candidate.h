#pragma once

#include <filesystem>
#include <string>

#include "validate/score.h"

namespace weft::validate {

struct CandidateInfo {
  std::string engine;    // such as "weft-webgpu"
  std::string variant;   // how the weights are stored, such as "q4_0"; empty if unknown
  std::string run_kind;  // where and how it ran, such as "browser-fast"
  std::string device;    // for people
  std::string build_id;  // the content hash of the engine's code; empty if unknown
  Identity weights;      // its `bytes` are 0 if unknown
};

// Some weights in some engine, ready to be scored.
struct Candidate {
  CandidateInfo info;
  Answer answer;
  std::vector<std::string> notices;
};

// The model in this process.
Candidate native_candidate(const Subject& model, LoadOptions options);

// Another engine's answers: a safetensors file with a tensor for each request, by its name. It may leave out a whole
// phase. Its metadata may give `engine`, `variant`, `revision`, `buildId`, `device` and the model's `bytes`.
Candidate file_candidate(const std::filesystem::path& path, const Workload& workload, size_t vocabulary);

// The running program's file.
std::filesystem::path program_path();

}  // namespace weft::validate
