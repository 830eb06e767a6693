#include "quantize/source.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "files/local_folder.h"
#include "quantize/conversion.h"
#include "text/gguf_export.h"
#include "text/tokenizer.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

// Some checkpoints store a tied head as a copy.
void tie_copied_head(Model& model) {
  if (model.config.tied_head) return;
  const StoredTensor &table = model.tensors.at("token_embd.weight"), &head = model.tensors.at("output.weight");
  const auto start_hash = [](const StoredTensor& tensor) {
    return hash_of(*slice(tensor.bytes, 0, format_of(tensor.type).bytes(tensor.shape[1])));
  };
  if (table.type != head.type || start_hash(table) != start_hash(head)) return;
  if (hash_of(*table.bytes) != hash_of(*head.bytes)) return;
  model.tensors.erase("output.weight");
  model = open_model(Gguf{std::move(model.metadata), std::move(model.tensors)}).get();
}

}  // namespace

void Source::check_spared_by(const fs::path& output) const {
  for (const fs::path& file : files) {
    std::error_code output_is_absent;
    if (fs::equivalent(file, output, output_is_absent)) {
      fail(ErrorKind::invalid_input, "the output would overwrite its source, {}", file.filename().string());
    }
  }
}

Source open_source(const validate::Location& location) {
  const bool is_checkpoint = fs::is_directory(location.path);
  const fs::path directory = is_checkpoint ? location.path : location.path.parent_path();
  const LocalFolder local(directory);
  validate::Files files;
  const validate::RecordingFolder folder(local, files);
  Source source;
  if (!is_checkpoint) {
    source.model = open_model(read_gguf(folder, location.path.filename().string()).get()).get();
  } else {
    source.model = open_model(folder).get();
    source.warning = Tokenizer::is_in(folder).get()
                         ? export_tokenizer(folder, source.model.config.vocabulary, source.model.metadata).get()
                         : "the source has no tokenizer, so the file has none";
  }
  tie_copied_head(source.model);
  source.identity = validate::identify(location, files);
  for (const auto& [name, file] : files) source.files.push_back(directory / name);
  return source;
}

}  // namespace weft
