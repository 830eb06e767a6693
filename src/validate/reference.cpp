#include "validate/reference.h"

#include <algorithm>
#include <cstdlib>

#include "base/mapped_file.h"
#include "cpu/cpu_backend.h"
#include "files/digest.h"
#include "files/gguf_writer.h"
#include "files/local_folder.h"
#include "files/sealed_file.h"

namespace weft::validate {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kCacheVersion = "states-1";
constexpr std::string_view kBaselineType = "weft-reference";
constexpr uint32_t kBaselineVersion = 1;
constexpr int64_t kNoNextToken = -1;

// Removes any softcap from the end of the graph, and returns its limit or 0.
float cut_softcap(Graph& graph) {
  const auto* softcap = std::get_if<op::Softcap>(&graph.nodes.back().op);
  if (softcap == nullptr) return 0;
  const float limit = softcap->limit;
  graph.nodes.pop_back();
  return limit;
}

// Removes the graph's last product, and returns its matrix.
StoredTensor cut_head(Graph& graph, const StoredTensors& tensors) {
  const Node last = graph.nodes.back();
  const auto* product = std::get_if<op::Linear>(&last.op);
  if (product == nullptr || product->bias || last.inputs[0] + 2 != graph.nodes.size() ||
      graph.weights[product->matrix].shape[0] != last.width) {
    fail(ErrorKind::unsupported, "only a model whose logits are one plain product can be validated");
  }
  graph.nodes.pop_back();
  StoredTensor head = tensors.at(graph.weights[product->matrix].name);
  if (head.bytes->mapped().empty()) {
    std::vector<std::byte> copy(head.bytes->size());
    head.bytes->read(0, copy).get();
    head.bytes = memory_source(std::move(copy));
  }
  return head;
}

std::vector<float> run(Backend& backend, const Passage& passage) {
  std::vector<Row> rows;
  for (uint32_t i = 0; i < passage.tokens.size(); ++i) rows.push_back({passage.tokens[i], 0, i, i >= passage.from});
  std::vector<float> states = backend.logits(rows).get();
  backend.release(0);
  return states;
}

std::string states_name(size_t passage) { return "states." + std::to_string(passage); }

void put_workload(const Workload& workload, Metadata& metadata) {
  std::vector<uint32_t> tokens, lengths, from;
  std::vector<int64_t> next;
  for (const Passage& passage : workload.passages) {
    tokens.insert(tokens.end(), passage.tokens.begin(), passage.tokens.end());
    lengths.push_back(static_cast<uint32_t>(passage.tokens.size()));
    from.push_back(passage.from);
    next.push_back(passage.next ? int64_t{*passage.next} : kNoNextToken);
  }
  metadata.set("workload.tokens", std::move(tokens));
  metadata.set("workload.lengths", std::move(lengths));
  metadata.set("workload.from", std::move(from));
  metadata.set("workload.next", std::move(next));
  metadata.set("workload.decode_tokens", workload.decode_tokens);
}

void require(bool sound, std::string_view part) {
  if (!sound) fail(ErrorKind::corrupt_file, "the saved reference is damaged in its {}", part);
}

Workload get_workload(const Metadata& metadata, size_t vocabulary) {
  const auto tokens = metadata.get<std::vector<uint32_t>>("workload.tokens");
  const auto lengths = metadata.get<std::vector<uint32_t>>("workload.lengths");
  const auto from = metadata.get<std::vector<uint32_t>>("workload.from");
  const auto next = metadata.get<std::vector<int64_t>>("workload.next");
  require(!tokens.empty() && std::ranges::max(tokens) < vocabulary, "tokens");
  require(from.size() == lengths.size() && next.size() == lengths.size(), "passages");
  Workload workload{.decode_tokens = metadata.get<uint32_t>("workload.decode_tokens")};
  std::span rest(tokens);
  for (size_t i = 0; i < lengths.size(); rest = rest.subspan(lengths[i++])) {
    require(lengths[i] <= rest.size() && from[i] < lengths[i], "passages");
    require(next[i] >= kNoNextToken && next[i] < static_cast<int64_t>(vocabulary), "tokens");
    workload.passages.push_back({{rest.begin(), rest.begin() + lengths[i]}, from[i]});
    if (next[i] != kNoNextToken) workload.passages.back().next = static_cast<Token>(next[i]);
  }
  require(rest.empty(), "passages");
  return workload;
}

std::string values_hash(const Baseline& baseline) {
  Digest hash;
  hash.add(baseline.reference.head.bytes->mapped());
  for (size_t i = 0; i < baseline.workload.passages.size(); ++i) {
    hash.add(std::as_bytes(std::span(baseline.workload.passages[i].tokens)));
    hash.add(baseline.reference.states(i).bytes->mapped());
  }
  return hash.hex();
}

}  // namespace

Reference compute_reference(const Model& model, std::string_view content_hash, const Workload& workload,
                            const ReferenceOptions& options) {
  Graph body = model.graph;
  const float softcap = cut_softcap(body);
  const StoredTensor head = cut_head(body, model.tensors);
  const auto backend =
      cpu::load_backend(body, model.tensors, {.tier = KernelTier::portable, .threads = options.threads}).get();
  // A short run joins the key, so that what another processor or version of Weft computed differently is not reused.
  const std::string probe = sha256(run(*backend, {{0, model.config.vocabulary - 1, model.config.vocabulary / 2}, 0}));
  const fs::path folder = options.cache / Digest().add(kCacheVersion).add(content_hash).add(probe).hex();
  if (std::error_code error; fs::create_directories(folder, error), error) {
    fail(ErrorKind::io, "cannot use the cache at {}: {}", options.cache.string(), error.message());
  }

  uint64_t done_tokens = 0, total_tokens = 0;
  for (const Passage& passage : workload.passages) total_tokens += passage.tokens.size();
  const uint64_t width = head.shape[1];
  std::vector<std::pair<fs::path, uint64_t>> entries;
  for (const Passage& passage : workload.passages) {
    if (options.progress) options.progress(done_tokens, total_tokens);
    const fs::path path = folder / (sha256(passage.tokens) + "-" + std::to_string(passage.from));
    if (const auto kept = read_sealed(path); !kept || kept->size() != passage.rows() * width * sizeof(float)) {
      const std::vector<float> states = run(*backend, passage);
      write_sealed(path, std::as_bytes(std::span(states)));
    }
    entries.emplace_back(path, passage.rows());
    done_tokens += passage.tokens.size();
  }
  return {head,
          [entries, width](size_t passage) {
            const auto& [path, rows] = entries.at(passage);
            return StoredTensor{TensorType::f32, {rows, width}, slice(map_file(path), 0, rows * width * sizeof(float))};
          },
          softcap};
}

fs::path default_cache() {
  for (const auto& [variable, below] :
       {std::pair{"WEFT_CACHE", ""}, {"XDG_CACHE_HOME", "weft"}, {"HOME", ".cache/weft"}}) {
    const char* root = std::getenv(variable);
    if (root != nullptr && *root != '\0') return fs::path(root) / below / "references";
  }
  fail(ErrorKind::invalid_input, "HOME is not set; use --cache to say where references are cached");
}

void save_baseline(const Baseline& baseline, const fs::path& path) {
  Metadata metadata;
  metadata.set("general.type", std::string(kBaselineType));
  metadata.set("reference.version", kBaselineVersion);
  metadata.set("reference.sha256", values_hash(baseline));
  metadata.set("reference.softcap", baseline.reference.softcap);
  metadata.set("source.name", baseline.source.name);
  metadata.set("source.sha256", baseline.source.sha256);
  metadata.set("source.revision", baseline.source.revision);
  metadata.set("source.bytes", baseline.source.bytes);
  metadata.set("source.pieces", baseline.pieces);
  put_workload(baseline.workload, metadata);

  const Reference& reference = baseline.reference;
  const size_t passages = baseline.workload.passages.size();
  std::vector<TensorLayout> layouts = {{"head", reference.head.type, reference.head.shape}};
  for (size_t i = 0; i < passages; ++i) layouts.push_back({states_name(i), TensorType::f32, reference.states(i).shape});
  GgufWriter writer(path, metadata, layouts);
  writer.write(reference.head.bytes->mapped());
  for (size_t i = 0; i < passages; ++i) writer.write(reference.states(i).bytes->mapped());
  writer.commit();
}

std::optional<Baseline> load_baseline(const fs::path& path) {
  if (fs::is_directory(path)) return std::nullopt;
  Gguf gguf = read_gguf(LocalFolder(path.parent_path()), path.filename()).get();
  const Metadata& metadata = gguf.metadata;
  if (metadata.get<std::string>("general.type", "") != kBaselineType) return std::nullopt;
  if (const auto version = metadata.get<uint32_t>("reference.version"); version != kBaselineVersion) {
    fail(ErrorKind::unsupported, "the saved reference has version {}, but Weft reads {}", version, kBaselineVersion);
  }
  Baseline baseline{.source = {metadata.get<std::string>("source.name"), metadata.get<std::string>("source.sha256"),
                               metadata.get<std::string>("source.revision"), metadata.get<uint64_t>("source.bytes")},
                    .pieces = metadata.get<Pieces>("source.pieces")};
  baseline.workload = get_workload(metadata, baseline.pieces.size());
  const StoredTensor& head = gguf.tensors["head"];
  require(head.shape.size() == 2 && head.shape[0] == baseline.pieces.size() && head.shape[1] > 0, "output matrix");
  for (size_t i = 0; i < baseline.workload.passages.size(); ++i) {
    const std::vector<uint64_t> shape = {baseline.workload.passages[i].rows(), head.shape[1]};
    require(gguf.tensors[states_name(i)].shape == shape, "states");
  }
  baseline.reference = {head, [tensors = gguf.tensors](size_t passage) { return tensors.at(states_name(passage)); },
                        metadata.get<float>("reference.softcap", 0)};
  require(values_hash(baseline) == metadata.get<std::string>("reference.sha256"), "values");
  return baseline;
}

}  // namespace weft::validate
