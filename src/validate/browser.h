#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "validate/candidate.h"
#include "validate/chromium.h"
#include "validate/page.h"

namespace weft::validate {

struct BrowserOptions {
  std::string program;  // Chromium, to run headless; empty to look on PATH; "manual" to let the user open the page
  std::vector<std::string> flags;
  std::filesystem::path web;  // the repository's web/, with the package built
  std::filesystem::path ort;  // the dist/ of the package onnxruntime-web
};

// A 4-bit export, as tools/export_onnx.py writes it.
struct OnnxExport {
  Identity identity;
  Files files;
};

// Checks its tokenizer, if it has one, against the source's.
OnnxExport open_onnx_export(const Location& location, const Pieces& source_pieces);

// Runs candidates in a real browser. It holds one at a time: opening the next ends the last.
class Browser {
 public:
  // These throw if the files that such a candidate needs are not installed.
  static void check_weft(const BrowserOptions& options);
  static void check_ort(const BrowserOptions& options);

  // `tell` takes a line for the user.
  Browser(BrowserOptions options, const std::function<void(std::string_view)>& tell);

  Candidate open_weft(const Subject& model, const LoadOptions& options);
  Candidate open_ort(const OnnxExport& model);

 private:
  Candidate open(Json command, const Files& engine, const Files& model);
  std::string call(const Json& command);

  BrowserOptions options_;
  Page page_;
  std::optional<Chromium> chromium_;
};

}  // namespace weft::validate
