#include "validate/browser.h"

#include <cstring>
#include <nlohmann/json.hpp>

#include "files/local_folder.h"

namespace weft::validate {
namespace {

namespace fs = std::filesystem;

constexpr const char* kOnnxModel = "model.onnx";
constexpr const char* kOnnxConfig = "genai_config.json";
// The build of ONNX Runtime Web that has its native WebGPU provider.
constexpr const char* kOrtBuild = ".jspi.";

void require_file(const fs::path& path, std::string_view remedy) {
  if (std::error_code error; !fs::exists(path, error)) fail(ErrorKind::io, "{} is missing; {}", path.string(), remedy);
}

void check_page(const BrowserOptions& options) {
  require_file(options.web / "validate/index.html", "name the repository's web folder with --web");
}

}  // namespace

OnnxExport open_onnx_export(const Location& location, const Pieces& source_pieces) {
  for (const char* name : {kOnnxModel, kOnnxConfig}) {
    require_file(location.path / name, "--onnx takes a folder that tools/export_onnx.py wrote");
  }
  Files files = files_in(location.path, kOnnxModel);
  files.merge(files_in(location.path, kOnnxConfig));
  const Identity identity = identify(location, files);
  if (const LocalFolder folder(location.path); Tokenizer::is_in(folder).get()) {
    check_vocabulary(source_pieces, pieces_of(Tokenizer::load(folder).get(), source_pieces.size()), identity.name);
  }
  return {identity, files};
}

void Browser::check_weft(const BrowserOptions& options) {
  check_page(options);
  require_file(options.web / "dist/browser.js", "build it with toolchain/build-web.sh");
}

void Browser::check_ort(const BrowserOptions& options) {
  check_page(options);
  require_file(options.ort / "ort.jspi.bundle.min.mjs", "run `npm ci --prefix bench`, or name its folder with --ort");
}

Browser::Browser(BrowserOptions options, const std::function<void(std::string_view)>& tell)
    : options_(std::move(options)) {
  page_.serve("", files_in(options_.web / "validate"));
  if (options_.program == "manual") {
    tell("open " + page_.url() + " in a browser, and leave it open");
  } else {
    chromium_.emplace(options_.program, options_.flags, page_.url());
  }
}

Candidate Browser::open_weft(const Subject& model, const LoadOptions& options) {
  const Json settings = {{"kernels", options.kernels ? weft::name(*options.kernels) : "auto"},
                         {"kvCache", options.cache == CacheFormat::q8 ? "q8" : "f16"},
                         {"tuning", options.tuning}};
  const Json command = {{"open", "weft"}, {"gguf", model.source.gguf}, {"settings", settings}};
  Files package = files_in(options_.web / "dist");
  for (const auto& [name, file] : files_in(options_.web / "dist/attention")) package["attention/" + name] = file;
  Candidate candidate = open(command, package, model.files);
  candidate.info.variant = model.types();
  candidate.info.weights = model.identity;
  return candidate;
}

Candidate Browser::open_ort(const OnnxExport& model) {
  Candidate candidate = open({{"open", "ort"}}, files_in(options_.ort, kOrtBuild), model.files);
  candidate.info.weights = model.identity;
  return candidate;
}

Candidate Browser::open(Json command, const Files& engine, const Files& model) {
  page_.serve(command["open"].get<std::string>() + "/", engine);
  page_.serve("model/", model);
  for (const auto& [name, file] : model) command["files"].push_back(name);
  const Json opened = parse_json(call(command), "the page's reply");
  const auto answer = [this](const Request& request) {
    const std::string bytes = call(request.json());
    if (bytes.empty() || bytes.size() % sizeof(float) != 0) fail(ErrorKind::device, "the browser sent no logits");
    std::vector<float> logits(bytes.size() / sizeof(float));
    std::memcpy(logits.data(), bytes.data(), bytes.size());
    return logits;
  };
  return {{.engine = opened.at("engine"),
           .run_kind = opened.at("runKind"),
           .device = opened.at("device"),
           .build_id = content_hash(engine)},
          answer,
          opened.at("notices")};
}

std::string Browser::call(const Json& command) {
  return page_.call(command.dump(), [this] {
    if (chromium_) chromium_->check_running();
  });
}

}  // namespace weft::validate
