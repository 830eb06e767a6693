// What web/src/attention calls. Whatever can fail returns a promise, so no exception leaves wasm.

#include <emscripten/bind.h>

#include "attention/plan_json.h"
#include "attention/runner.h"
#include "js_device.h"

namespace weft::wasm {
namespace {

using emscripten::vecFromJSArray;

std::string text(const val& object, const char* key) { return object[key].as<std::string>(); }

// From `Call` in web/src/attention/call.ts.
attention::Call read_call(const val& js) {
  attention::Call call{.outputs = vecFromJSArray<std::string>(js["outputs"])};
  for (const val& input : vecFromJSArray<val>(js["inputs"])) {
    const std::vector<uint32_t> shape = vecFromJSArray<uint32_t>(input["shape"]);
    call.inputs[text(input, "name")] = {text(input, "dtype"), {shape.begin(), shape.end()}};
  }
  for (const val& attribute : vecFromJSArray<val>(js["attributes"])) {
    call.attributes[text(attribute, "name")] = attribute["value"].as<double>();
  }
  return call;
}

Task<val> plan(val call, val capabilities) {
  const attention::Problem problem = attention::check_call(read_call(call));
  const gpu::Tuning tuning(gpu::read_capabilities(capabilities), text(call, "tuning"));
  const attention::Variant* variant = attention::variant_named(text(call, "variant"));
  co_return val(plan_json(problem, plan_problem(problem, tuning, variant)));
}

Task<val> open_runner(std::string device, std::string kernels) {
  const attention::Options options{.device = parse_device(device), .kernels = parse_kernels(kernels)};
  co_return val(std::shared_ptr(co_await attention::Runner::open(options)));
}

val notices(const attention::Runner& runner) { return val::array(runner.notices()); }

// `arrays` holds a Uint8Array for each of the call's inputs.
Task<val> run(std::shared_ptr<attention::Runner> runner, val call, val arrays) {
  std::vector<std::vector<std::byte>> copies;
  attention::InputBytes inputs;
  for (const val& input : vecFromJSArray<val>(call["inputs"])) {
    const val array = arrays[copies.size()];
    if (array["length"].as<double>() >= 0x1p31) throw std::bad_alloc();
    copy_bytes(array, copies.emplace_back(array["length"].as<size_t>()));
    inputs[text(input, "name")] = copies.back();
  }
  const attention::Method method{text(call, "variant"), text(call, "tuning")};
  const attention::Result result = co_await runner->run(read_call(call), inputs, method);

  val outputs = val::object();
  for (const auto& [name, output] : result.outputs) {
    val tensor = val::object();
    tensor.set("shape", val::array(std::vector<double>(output.info.shape.begin(), output.info.shape.end())));
    tensor.set("bytes", view(std::span<const std::byte>(output.bytes)).call<val>("slice"));
    outputs.set(name, tensor);
  }
  co_return outputs;
}

}  // namespace

EMSCRIPTEN_BINDINGS(attention) {
  emscripten::function("plan", kPromising<plan>);
  emscripten::function("openRunner", kPromising<open_runner>);
  emscripten::class_<attention::Runner>("Runner")
      .smart_ptr<std::shared_ptr<attention::Runner>>("SharedRunner")
      .function("notices", &notices)
      .function("run", kPromising<run>);
}

}  // namespace weft::wasm
