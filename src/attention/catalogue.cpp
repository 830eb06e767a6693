#include "attention/catalogue.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include <nlohmann/json.hpp>
#include <set>

#include "attention/runner.h"
#include "base/json.h"

namespace weft::attention {
namespace {

std::string base64_sha256(const std::string& text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  std::array<unsigned char, 2 * SHA256_DIGEST_LENGTH> digits{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  return {digits.begin(), digits.begin() + EVP_EncodeBlock(digits.data(), digest.data(), digest.size())};
}

void add_with_imports(std::string_view fragment, std::set<std::string>& fragments) {
  constexpr std::string_view kImport = "@import(";
  if (!fragments.emplace(fragment).second) return;
  const std::string_view source = gpu::fragment_source(fragment);
  for (size_t at = 0; (at = source.find(kImport, at)) != std::string_view::npos;) {
    at += kImport.size();
    add_with_imports(source.substr(at, source.find(')', at) - at), fragments);
  }
}

// Found by planning a case that needs all of them.
std::set<std::string> fragments_of(const Variant& variant) {
  const TensorInfo info{"f16", {1, 1, 64, 64}};
  const Call call{.inputs = {{"Q", info}, {"K", info}, {"V", info}}, .outputs = {"Y", "present_key"}};
  const Plan plan = plan_problem(check_call(call), gpu::Tuning(typical_device(KernelTier::matrix), ""), &variant);
  std::set<std::string> fragments;
  for (const gpu::Launch& launch : plan.submissions.at(0)) {
    for (const std::string_view fragment : launch.shader.fragments) add_with_imports(fragment, fragments);
  }
  return fragments;
}

std::vector<std::string> features_of(const Variant& variant) {
  if (variant.kernel == gpu::AttentionKernel::shuffled_tiles) return {"subgroups"};
  if (variant.kernel != gpu::AttentionKernel::matrices) return {};
  return {"shader-f16", "subgroups", "chromium-experimental-subgroup-matrix"};
}

template <class T>
std::vector<std::byte> stored_as(const Json& values) {
  const auto typed = values.get<std::vector<T>>();
  const std::span bytes = std::as_bytes(std::span(typed));
  return {bytes.begin(), bytes.end()};
}

// Gives a case's inputs their values, exact in every float type, and adds the outputs that f64 computes from them.
void complete_test(Json& test) {
  Call call{.attributes = test["attributes"].get<std::map<std::string, double>>(), .outputs = test["outputs"]};
  std::map<std::string, std::vector<std::byte>> stored;
  uint32_t random = 1;
  for (const auto& [name, tensor] : test["inputs"].items()) {
    const std::string dtype = tensor["dtype"];
    const bool real = dtype != "bool" && dtype != "i64";
    call.inputs[name] = {real ? "f64" : dtype, tensor["shape"]};
    uint64_t count = 1;
    for (const uint64_t length : call.inputs[name].shape) count *= length;
    while (tensor["data"].size() < count) {
      random = random * 1664525 + 1013904223;
      tensor["data"].push_back(real ? Json((random >> 26U) / 16.0 - 2) : Json(int{random >> 30U > 0}));
    }
    stored[name] = (real              ? stored_as<double>
                    : dtype == "bool" ? stored_as<uint8_t>
                                      : stored_as<int64_t>)(tensor["data"]);
  }
  const auto cpu = Runner::open({.device = DeviceChoice::cpu, .threads = 1}).get();
  test["outputs"] = Json::object();
  for (const auto& [name, output] : cpu->run(call, {stored.begin(), stored.end()}, {}).get().outputs) {
    std::vector<double> values(output.bytes.size() / sizeof(double));
    std::memcpy(values.data(), output.bytes.data(), output.bytes.size());
    // Seven decimals are the same on every machine, and so is the file's digest.
    for (double& value : values) value = std::round(value * 1e7) / 1e7;
    test["outputs"][name] = {{"dtype", test["inputs"]["Q"]["dtype"]}, {"shape", output.info.shape}, {"data", values}};
  }
}

}  // namespace

std::map<std::string, std::string> package_files() {
  Json tests = Json::parse(embedded::kTestCases);
  for (Json& test : tests["cases"]) complete_test(test);
  std::map<std::string, std::string> files = {{"manifest.json", std::string(embedded::kManifest)},
                                              {"bench.json", std::string(embedded::kBenchCases)},
                                              {"test.json", tests.dump() + "\n"}};
  for (const Variant& variant : all_variants()) {
    for (const std::string& fragment : fragments_of(variant))
      files[fragment + ".wgsl"] = gpu::fragment_source(fragment);
  }
  return files;
}

std::string catalogue_json() {
  Json digests, variants, features;
  for (const auto& [name, text] : package_files()) digests[name] = base64_sha256(text);
  for (const Variant& variant : all_variants()) {
    for (const std::string& fragment : fragments_of(variant)) variants[variant.name].push_back(fragment + ".wgsl");
    features[variant.name] = features_of(variant);
  }
  const Json catalogue = {
      {"name", "ai.onnx.Attention"},
      {"id", "_ai_onnx_attention_webgpu_" + std::string(embedded::kCommit.substr(0, 7))},
      {"version", 1},
      {"license", "Apache-2.0"},
      {"backend", {{"type", "webgpu"}}},
      {"digest", {{"algorithm", "sha256"}, {"files", digests}}},
      {"provenance", {{"kernel", {{"sha", embedded::kCommit}, {"dirty", embedded::kDirty}}}}},
      {"webgpu", {{"manifestSpec", "weft-1"}, {"variants", variants}, {"requiredFeatures", features}}}};
  return catalogue.dump(2) + "\n";
}

gpu::Capabilities typical_device(KernelTier tier) {
  if (tier == KernelTier::portable) return {};
  gpu::Capabilities device{.subgroups = true, .min_subgroup_size = 32, .max_subgroup_size = 32};
  device.binding_bytes = uint64_t{1} << 30U;
  device.workgroup_bytes = 32768;
  if (tier == KernelTier::matrix) device.matrices = {{16, 16, 16}};
  return device;
}

}  // namespace weft::attention
