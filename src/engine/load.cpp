#include "engine/load.h"

#include <algorithm>
#include <array>
#include <future>

#include "base/error.h"
#include "cpu/cpu_backend.h"
#include "engine/processor.h"
#include "models/model.h"
#include "models/random_model.h"

namespace weft {
namespace {

Task<Model> open_source(const ModelSource& source, const LoadOptions& options) {
  Model model = !source.folder        ? random_model(source.name)
                : source.gguf.empty() ? co_await open_model(*source.folder)
                                      : co_await open_model(co_await read_gguf(*source.folder, source.gguf));
  if (options.context > model.config.context_length) {
    fail(ErrorKind::invalid_input, "a context of {} tokens is more than the model's {}", options.context,
         model.config.context_length);
  }
  co_return model;
}

Task<std::optional<Tokenizer>> load_tokenizer(const ModelSource& source, const Model& model, bool wanted) {
  if (!wanted) co_return std::nullopt;
  if (Tokenizer::is_in(model.metadata)) co_return Tokenizer::load(model.metadata);
  if (source.folder && source.gguf.empty() && co_await Tokenizer::is_in(*source.folder)) {
    co_return co_await Tokenizer::load(*source.folder);
  }
  co_return std::nullopt;
}

Task<std::unique_ptr<Backend>> load_weights(const Processor& processor, const Model& model,
                                            const LoadOptions& options) {
  if (processor.gpu) return gpu::load_backend(*processor.gpu, model.graph, model.tensors, options.progress);
  return cpu::load_backend(model.graph, model.tensors,
                           {.tier = processor.tier, .threads = options.threads, .progress = options.progress});
}

#ifdef __EMSCRIPTEN__
// Waits for the second even if the first fails, since a suspended task must not be dropped.
template <class First, class Second>
Task<std::pair<First, Second>> both(Task<First> first, Task<Second> second) {
  std::optional<First> first_result;
  std::exception_ptr first_error;
  try {
    first_result.emplace(co_await first);
  } catch (...) {
    first_error = std::current_exception();
  }
  Second second_result = co_await second;
  if (first_error) std::rethrow_exception(first_error);
  co_return {std::move(*first_result), std::move(second_result)};
}
#endif

}  // namespace

Task<Engine> load_engine(ModelSource source, LoadOptions options) {
#ifdef __EMSCRIPTEN__
  // There is one thread, but waits for the files and for the device can overlap.
  auto [model, processor] = co_await both(open_source(source, options), open_processor(options));
  auto [backend, tokenizer] =
      co_await both(load_weights(processor, model, options), load_tokenizer(source, model, options.tokenizer));
#else
  // Building a tokenizer takes about as long as starting the device and filling it.
  const Model model = co_await open_source(source, options);
  auto building =
      std::async(std::launch::async, [&] { return load_tokenizer(source, model, options.tokenizer).get(); });
  const Processor processor = co_await open_processor(options);
  std::unique_ptr<Backend> backend = co_await load_weights(processor, model, options);
  std::optional<Tokenizer> tokenizer = building.get();
#endif
  EngineInfo info{.model = source.name,
                  .vocabulary = model.graph.vocabulary(),
                  .context = options.context > 0 ? options.context : model.config.context_length,
                  .sampling = model.sampling,
                  .stop_tokens = model.stop_tokens,
                  .on_gpu = processor.gpu.has_value(),
                  .tier = processor.tier,
                  .device = backend->description(),
                  .notices = processor.notices};
  if (tokenizer) std::ranges::copy(tokenizer->stop_tokens(), std::back_inserter(info.stop_tokens));
  co_return Engine(std::move(backend), std::move(info), std::move(tokenizer));
}

}  // namespace weft
