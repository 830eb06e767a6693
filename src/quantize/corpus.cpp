#include "quantize/corpus.h"

#include <algorithm>
#include <cstring>

#include "base/ascii.h"
#include "text/text_decoder.h"

namespace weft::fitting {
namespace {

constexpr size_t kMostSequences = 32;

// A passage being written.
struct Draft {
  std::vector<Token> tokens;
  size_t fed = 0;
  size_t limit = 0;
};

}  // namespace

Passages read_passages(const Tokenizer& tokenizer, const validate::PromptFile& file, Extent extent) {
  if (trim(file.text).empty()) fail(ErrorKind::invalid_input, "{} has no text to calibrate on", file.name);
  std::vector<validate::Passage> found;
  if (validate::is_json_lines(file)) {
    found = validate::prompt_passages(tokenizer, file, extent.tokens);
  } else {
    const auto window = static_cast<uint32_t>(extent.longest + 1);
    found = validate::text_passages(tokenizer, file.text, {.tokens = 2 * extent.tokens, .size = window});
  }
  Passages passages;
  for (const validate::Passage& passage : found) {
    for (std::span rest(passage.tokens); !rest.empty() && extent.tokens > 0;) {
      const size_t count = std::min({rest.size(), extent.longest, extent.tokens});
      passages.emplace_back(rest.begin(), rest.begin() + count);
      rest = rest.subspan(count);
      extent.tokens -= count;
    }
  }
  return passages;
}

Passages sample_passages(Backend& backend, const SampleRequest& request) {
  const auto [wanted, longest] = request.extent;
  std::vector<Draft> drafts(std::clamp<size_t>(wanted / longest, 1, kMostSequences));
  Passages passages;
  size_t started = 0, written = 0;
  while (written < wanted) {
    request.progress(written, wanted);
    std::vector<Row> rows;
    for (SequenceId id = 0; id < drafts.size(); ++id) {
      Draft& draft = drafts[id];
      if (draft.tokens.empty()) {
        draft = {.tokens = request.openings[started % request.openings.size()]};
        draft.tokens.resize(std::min(draft.tokens.size(), longest));
        draft.limit = std::min(draft.tokens.size() + (longest >> started % 3), longest);
        backend.start_sampling(id, {.temperature = 1, .seed = (request.seed << 32U) + started++}, draft.tokens).get();
        written += draft.tokens.size();
      }
      for (; draft.fed < draft.tokens.size(); ++draft.fed) {
        rows.push_back(
            {draft.tokens[draft.fed], id, static_cast<uint32_t>(draft.fed), draft.fed + 1 == draft.tokens.size()});
      }
    }
    backend.submit(rows).get();
    backend.request_tokens();
    const std::vector<Token> sampled = backend.receive_tokens().get();
    for (SequenceId id = 0; id < drafts.size(); ++id) {
      Draft& draft = drafts[id];
      if (draft.tokens.size() < draft.limit) draft.tokens.push_back(sampled[id]), ++written;
      const bool stopped = std::ranges::count(request.stop_tokens, sampled[id]) > 0;
      if (stopped || draft.tokens.size() == draft.limit) passages.push_back(std::exchange(draft.tokens, {}));
    }
  }
  for (SequenceId id = 0; id < drafts.size(); ++id) {
    backend.release(id);
    if (!drafts[id].tokens.empty()) passages.push_back(std::move(drafts[id].tokens));
  }
  for (; written > wanted; --written) {
    passages.back().pop_back();
    if (passages.back().empty()) passages.pop_back();
  }
  return passages;
}

std::vector<std::byte> to_bytes(const Passages& passages) {
  std::vector<Token> words;
  for (const std::vector<Token>& passage : passages) {
    words.push_back(passage.size());
    words.insert(words.end(), passage.begin(), passage.end());
  }
  const auto bytes = std::as_bytes(std::span(words));
  return {bytes.begin(), bytes.end()};
}

Passages passages_from(std::span<const std::byte> bytes) {
  std::vector<Token> words(bytes.size() / sizeof(Token));
  std::memcpy(words.data(), bytes.data(), words.size() * sizeof(Token));
  Passages passages;
  for (auto next = words.begin(); next < words.end(); next += 1 + *next)
    passages.emplace_back(next + 1, next + 1 + *next);
  return passages;
}

std::string to_text(const Tokenizer& tokenizer, const Passages& passages) {
  std::string text;
  for (const std::vector<Token>& passage : passages)
    text += decode(tokenizer, passage, {.show_control = true}) + "\n\n";
  return text;
}

}  // namespace weft::fitting
