#include "validate/candidate.h"

#include <charconv>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/formatted.h"
#include "base/mapped_file.h"
#include "files/digest.h"
#include "files/safetensors.h"

#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

namespace weft::validate {
namespace {

// `file` has been read as safetensors, so its header is sound.
CandidateInfo describe_file(const ByteSource& file, const Identity& identity) {
  uint64_t header_bytes = 0;
  std::memcpy(&header_bytes, file.mapped().data(), sizeof header_bytes);
  const auto* text = reinterpret_cast<const char*>(file.mapped().data()) + sizeof header_bytes;
  Json metadata = parse_json({text, header_bytes}, identity.name)["__metadata__"];
  const auto field = [&](const char* key, const std::string& fallback = {}) {
    return metadata.contains(key) && metadata[key].is_string() ? metadata[key].get<std::string>() : fallback;
  };
  CandidateInfo info{field("engine", "file"), field("variant"), "file", field("device"), field("buildId"), identity};
  info.weights.revision = field("revision", identity.sha256);
  info.weights.bytes = 0;
  const std::string bytes = field("bytes", "0");
  const char* end = bytes.data() + bytes.size();
  if (std::from_chars(bytes.data(), end, info.weights.bytes).ptr != end) {
    fail(ErrorKind::invalid_input, "the metadata of {} gives '{}' as a number of bytes", identity.name, bytes);
  }
  return info;
}

void check_answers(const Safetensors& file, const std::string& name, const Workload& workload, size_t vocabulary) {
  const std::vector<Request> requests = workload.requests();
  ByPhase<bool> answered{};
  for (const Request& request : requests) answered[request.phase] |= file.find(request.name()) != nullptr;
  if (answered == ByPhase<bool>{}) {
    fail(ErrorKind::invalid_input, "{} answers none of the requests that --write-requests lists for these flags", name);
  }
  for (const Request& request : requests) {
    if (!answered[request.phase]) continue;
    const StoredTensor* tensor = file.find(request.name());
    if (tensor == nullptr) fail(ErrorKind::invalid_input, "{} lacks the tensor {}", name, request.name());
    if (tensor->shape == std::vector<uint64_t>{request.rows(), vocabulary}) continue;
    fail(ErrorKind::invalid_input, "tensor {} of {} must have the shape [{}, {}]: its rows by the source's vocabulary",
         request.name(), name, request.rows(), vocabulary);
  }
}

}  // namespace

Candidate native_candidate(const Subject& model, LoadOptions options) {
  static const std::string build_id = sha256(map_file(program_path())->mapped());
  options.tokenizer = false;
  const Engine engine = load_engine(model.source, options).get();
  const EngineInfo& info = engine.info();
  if (options.kernels.value_or(info.tier) != info.tier) {
    fail(ErrorKind::unsupported, "the CPU has no {} kernels", weft::name(*options.kernels));
  }
  return {{.engine = info.on_gpu ? "weft-webgpu" : "weft-cpu",
           .variant = model.types(),
           .run_kind = formatted("{}-{}", info.on_gpu ? "gpu" : "cpu", weft::name(info.tier)),
           .device = info.device,
           .build_id = build_id,
           .weights = model.identity},
          answers_of(engine),
          info.notices};
}

Candidate file_candidate(const std::filesystem::path& path, const Workload& workload, size_t vocabulary) {
  const auto file = map_file(path);
  Safetensors answers = read_safetensors(file, path).get();
  check_answers(answers, path, workload, vocabulary);
  return {describe_file(*file, identify({path, path}, {{"", file}})),
          [answers = std::move(answers)](const Request& request) {
            const StoredTensor* tensor = answers.find(request.name());
            return tensor != nullptr ? read_floats(*tensor).get() : std::vector<float>();
          }};
}

std::filesystem::path program_path() {
#ifdef __APPLE__
  std::array<char, 4096> path{};
  uint32_t size = path.size();
  _NSGetExecutablePath(path.data(), &size);
  return std::filesystem::canonical(path.data());
#else
  return "/proc/self/exe";  // opens the running file even after a rebuild has replaced it
#endif
}

}  // namespace weft::validate
