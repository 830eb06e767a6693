#include "quantize/source.h"

#include <system_error>
#include <utility>

#include "files/local_folder.h"
#include "text/gguf_export.h"
#include "text/tokenizer.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

// Sees every file that is read, so it also covers shards, the parts of a split GGUF, and links to any of them.
class SourceFolder final : public Folder {
 public:
  SourceFolder(fs::path directory, fs::path output) : directory_(std::move(directory)), output_(std::move(output)) {}

  Task<std::shared_ptr<const ByteSource>> open(std::string name) const override {
    std::error_code either_is_absent;
    if (fs::equivalent(directory_ / name, output_, either_is_absent)) {
      fail(ErrorKind::invalid_input, "the output would overwrite its source, {}", name);
    }
    co_return co_await LocalFolder(directory_).open(name);
  }

 private:
  fs::path directory_;
  fs::path output_;
};

}  // namespace

Source open_source(const fs::path& source, const fs::path& output) {
  if (!fs::is_directory(source)) {
    Gguf gguf = read_gguf(SourceFolder(source.parent_path(), output), source.filename().string()).get();
    return {open_model(std::move(gguf)).get()};
  }
  const SourceFolder folder(source, output);
  Model model = open_model(folder).get();
  if (!Tokenizer::is_in(folder).get()) return {std::move(model), "the source has no tokenizer, so the file has none"};
  std::optional<std::string> warning = export_tokenizer(folder, model.config.vocabulary, model.metadata).get();
  return {std::move(model), std::move(warning)};
}

}  // namespace weft
