#pragma once

#include <map>
#include <string>
#include <string_view>

#include "graph/backend.h"
#include "webgpu/device.h"

// The operator as a package of kernels for other runtimes. Native only.
namespace weft::attention {

// By name: the kernel sources, manifest.json, test.json and bench.json.
std::map<std::string, std::string> package_files();

// The package's name, provenance and variants, and a digest of each of those files.
std::string catalogue_json();

// The device that an exported plan is for: WebGPU's default limits, or a desktop GPU's with subgroups of 32.
gpu::Capabilities typical_device(KernelTier tier);

// Defined by the build; see embed_package.cmake.
namespace embedded {
extern const std::string_view kCommit, kManifest, kBenchCases, kTestCases;
extern const bool kDirty;
}  // namespace embedded

}  // namespace weft::attention
