#include "js_folder.h"

#include "base/error.h"

namespace weft::wasm {
namespace {

class JsSource final : public ByteSource {
 public:
  JsSource(val js, std::string name)
      : js_(std::move(js)), name_(std::move(name)), size_(static_cast<uint64_t>(js_["size"].as<double>())) {}

  uint64_t size() const override { return size_; }

  Task<> read(uint64_t offset, std::span<std::byte> out) const override {
    if (offset > size_ || out.size() > size_ - offset) fail(ErrorKind::corrupt_file, "{} is truncated", name_);
    if (out.empty()) co_return;
    const val pieces = co_await awaited(js_.call<val>("read", number(offset), out.size()));
    for (const val& piece : emscripten::vecFromJSArray<val>(pieces)) {
      const bool is_function = piece.typeOf().as<std::string>() == "function";
      out =
          is_function ? out.subspan(piece(view(std::span<const std::byte>(out))).as<size_t>()) : copy_bytes(piece, out);
    }
    if (!out.empty()) fail(ErrorKind::io, "{} shrank while it was being read", name_);
  }

 private:
  val js_;
  std::string name_;
  uint64_t size_;
};

}  // namespace

Task<std::shared_ptr<const ByteSource>> JsFolder::open(std::string name) const {
  val source = co_await awaited(js_.call<val>("open", name));
  if (source.isNull()) co_return nullptr;
  co_return std::make_shared<JsSource>(std::move(source), std::move(name));
}

}  // namespace weft::wasm
