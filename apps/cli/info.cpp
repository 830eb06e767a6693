#include <map>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "engine/processor.h"
#include "engine_flags.h"
#include "graph/history.h"
#include "model_path.h"
#include "models/model.h"
#include "quantize/record.h"
#include "terminal.h"

namespace weft::cli::info_command {
namespace {

struct Arguments {
  std::string model;
  bool json = false;
  bool verify = false;
  LoadOptions load;
};

void declare(CLI::App& command, Arguments& arguments) {
  CLI::Option* model = declare_model(command, arguments.model);
  command.add_flag("--verify", arguments.verify, "Check each tensor against the SHA-256 that weft quantize recorded")
      ->needs(model);
  command.add_flag("--json", arguments.json, "Print JSON");
  declare_device(command, arguments.load);
}

void describe_gpu(const gpu::Gpu& gpu, Json& report) {
  const gpu::Capabilities& has = gpu.device->capabilities();
  report["adapter"] = has.adapter;
  report["software_adapter"] = has.software;
  report["gpu_kernels"] = name(gpu.tier);
  Json& features = report["features"] = Json::array();
  if (has.f16) features.push_back("f16");
  if (has.packed_dot) features.push_back("packed dot");
  if (has.subgroups) features.push_back(std::format("subgroups {}-{}", has.min_subgroup_size, has.max_subgroup_size));
  if (!has.matrices.empty()) features.push_back("subgroup matrices");
  if (has.timestamps) features.push_back("timestamps");
  report["binding_limit_bytes"] = has.binding_bytes;
  report["dropped_tiers"] = gpu.dropped_tiers;
}

// Shows a software adapter too, even where the flags would choose the CPU over it.
void describe_device(const LoadOptions& options, Json& report) {
  const Processor chosen = open_processor(options).get();
  report["device"] = chosen.gpu ? "gpu" : "cpu";
  report["kernels"] = name(chosen.tier);
  if (chosen.gpu) return describe_gpu(*chosen.gpu, report);
  if (options.device == DeviceChoice::cpu) return;
  report["adapter"] = nullptr;
  try {
    if (const auto other = gpu::open_gpu({}).get()) describe_gpu(*other, report);
  } catch (const Error& error) {
    warn(error.what());
  }
}

void describe_model(const Model& model, Json& report) {
  const Config& config = model.config;
  report["architecture"] = model.architecture;
  report["parameters"] = model.parameters();
  report["layers"] = config.layers;
  if (config.passes > 1) report["passes"] = config.passes;
  report["width"] = config.width;
  report["mlp_width"] = config.mlp_width;
  report["heads"] = config.heads;
  report["kv_heads"] = config.kv_heads;
  report["head_size"] = config.head_size;
  report["vocabulary"] = config.vocabulary;
  report["context"] = config.context_length;
  if (config.long_context) report["longest_context"] = model.longest_context();

  std::map<std::string, int> types;
  for (const auto& [name, tensor] : model.tensors) ++types[std::string(format_of(tensor.type).name)];
  report["tensor_types"] = types;

  uint64_t token_bytes = 0, fixed_bytes = 0;  // windows and recurrent states stop growing
  const uint32_t ring = std::min(History(model.graph).ring(), config.context_length);
  for (const Node& node : model.graph.nodes) {
    fixed_bytes += uint64_t{state_values(node)} * History::kCopies * sizeof(float);
    const auto* attention = std::get_if<op::Attention>(&node.op);
    if (attention == nullptr || attention->shared) continue;
    const uint64_t bytes = uint64_t{2} * attention->kv_heads * attention->head_size * sizeof(uint16_t);
    attention->window > 0 ? fixed_bytes += bytes* ring : token_bytes += bytes;
  }
  report["weights_bytes"] = model.stored_bytes();
  report["cache_per_token_bytes"] = token_bytes;
  if (fixed_bytes > 0) report["cache_fixed_bytes"] = fixed_bytes;
  report["memory_at_full_context_bytes"] = model.stored_bytes() + fixed_bytes + (token_bytes * config.context_length);
}

void describe_record(const Model& model, bool verify, Json& report) {
  const std::optional<Record> record = Record::read_from(model.metadata);
  if (!record && verify)
    fail(ErrorKind::invalid_input, "the model has no hashes to verify; weft quantize records them");
  if (!record) return;
  report["source"] = record->source;
  report["source_revision"] = record->revision;
  report["recipe"] = record->recipe;
  if (!record->calibration_sha256.empty()) report["calibration_sha256"] = record->calibration_sha256;
  if (!verify) return;
  record->verify(model.tensors);
  report["verified_tensors"] = model.tensors.size();
}

std::string for_people(const Json& value) {
  if (value.empty()) return "none";
  if (value.is_string()) return value.get<std::string>();
  if (value.is_boolean()) return value.get<bool>() ? "yes" : "no";
  if (value.is_number()) return value.dump();
  std::string list;
  for (const auto& item : value.items()) {
    list += (list.empty() ? "" : ", ") + for_people(item.value()) + (value.is_object() ? " " + item.key() : "");
  }
  return list;
}

void run(const Arguments& arguments) {
  Json report;
  if (!arguments.model.empty()) {
    const Model model = open_local_model(model_path(arguments.model));
    describe_model(model, report);
    describe_record(model, arguments.verify, report);
  }
  describe_device(arguments.load, report);
  if (arguments.json) return print(report.dump(2, ' ', true, Json::error_handler_t::replace) + "\n");
  for (const auto& item : report.items()) {
    std::string label = item.key();
    const bool is_size = label.ends_with("_bytes");
    if (is_size) label.erase(label.rfind('_'));
    std::ranges::replace(label, '_', ' ');
    print(std::format("{:24}{}\n", label, is_size ? format_bytes(item.value()) : for_people(item.value())));
  }
}

const Command<Arguments> kCommand("info", "Describe the device, and a model's shape and memory need", declare, run);

}  // namespace
}  // namespace weft::cli::info_command
