#include "validate/workload.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/formatted.h"
#include "files/digest.h"
#include "text/utf8.h"

namespace weft::validate {
namespace {

constexpr size_t kMostPrompts = 10'000;

std::vector<Token> encode_message(const Tokenizer& tokenizer, std::string_view line) {
  if (find_invalid_utf8(line) != std::string_view::npos) fail(ErrorKind::invalid_input, "it is not valid UTF-8");
  if (!tokenizer.has_chat_template()) return tokenizer.encode(line, {.add_bos = true});
  return tokenizer.encode_chat({{"messages", Json::array({{{"role", "user"}, {"content", line}}})}});
}

std::vector<Token> encode_json(const Tokenizer& tokenizer, std::string_view line) {
  Json chat = parse_json(line, "it", ErrorKind::invalid_input);
  if (chat.contains("prompt") && chat["prompt"].is_string() && !chat.contains("messages")) {
    return tokenizer.encode(chat["prompt"].get_ref<const std::string&>(), {.add_bos = true});
  }
  if (chat.is_array()) chat = Json{{"messages", chat}};
  const auto is_message = [](const Json& message) {
    return message.contains("role") && (!message.value("content", Json()).is_null() || message.contains("tool_calls"));
  };
  if (!chat.contains("messages") || !chat["messages"].is_array() || chat["messages"].empty() ||
      !std::all_of(chat["messages"].begin(), chat["messages"].end(), is_message)) {
    fail(ErrorKind::invalid_input, R"(it must be a list of messages with a role and content, {{"messages": [...]}} )"
                                   R"(or {{"prompt": "..."}})");
  }
  return tokenizer.encode_chat(chat);
}

bool looks_like_json(std::string_view text) {
  text = trim(text);
  if (text.starts_with('[')) text = trim(text.substr(1));
  return text.starts_with('{') && trim(text.substr(1)).starts_with('"');
}

// The first `count` tokens. Encoding needs many times its text's memory, so it goes piece by piece. Each piece is
// encoded behind the end of the last, whose tokens it corrects where the cut split a word.
std::vector<Token> encode_start(const Tokenizer& tokenizer, std::string_view text, uint64_t count) {
  constexpr size_t kPieceBytes = 32 << 10, kOverlapBytes = 1 << 10;
  const auto encode = [&](size_t first, size_t end) {
    while (first < text.size() && is_continuation_byte(text[first])) ++first;
    while (end < text.size() && is_continuation_byte(text[end])) ++end;
    return tokenizer.encode(text.substr(first, end - first), {.add_bos = true, .parse_control = false});
  };
  std::vector<Token> tokens = encode(0, kPieceBytes);
  for (size_t cut = kPieceBytes; cut < text.size(); cut += kPieceBytes) {
    if (tokens.size() > count && tokens.size() - count > kOverlapBytes) break;
    const std::vector<Token> overlap = encode(cut - kOverlapBytes, cut);
    const std::vector<Token> joined = encode(cut - kOverlapBytes, cut + kPieceBytes);
    const auto [stale, fresh] = std::ranges::mismatch(overlap, joined);
    tokens.resize(tokens.size() - std::min<size_t>(overlap.end() - stale, tokens.size()));
    tokens.insert(tokens.end(), fresh, joined.end());
  }
  tokens.resize(std::min<size_t>(tokens.size(), count));
  return tokens;
}

}  // namespace

std::string_view name(Phase phase) { return ByPhase<std::string_view>{"firstToken", "prefill", "decode"}[phase]; }

std::string Request::name() const { return formatted("{}.{}.{:.16}", validate::name(phase), from, sha256(tokens)); }

Json Request::json() const {
  return {{"name", name()}, {"tokens", std::vector(tokens.begin(), tokens.end())}, {"from", from}, {"step", step()}};
}

std::vector<Request> Workload::requests(const Passage& passage) const {
  if (!passage.next) return {{Phase::first_token, passage.tokens, passage.from}};
  std::vector<Request> list = {{Phase::prefill, passage.tokens, passage.from}};
  if (const size_t decoded = std::min<size_t>(decode_tokens, passage.rows()); decoded > 0) {
    list.push_back({Phase::decode, passage.tokens, static_cast<uint32_t>(passage.tokens.size() - decoded)});
  }
  return list;
}

std::vector<Request> Workload::requests() const {
  std::vector<Request> all;
  for (const Passage& passage : passages) std::ranges::copy(requests(passage), std::back_inserter(all));
  return all;
}

uint64_t Workload::rows(Phase phase) const {
  uint64_t total = 0;
  for (const Request& request : requests()) total += request.phase == phase ? request.rows() : 0;
  return total;
}

bool is_json_lines(const PromptFile& file) { return file.json_lines || looks_like_json(file.text); }

std::vector<Passage> prompt_passages(const Tokenizer& tokenizer, const PromptFile& file, size_t enough_tokens) {
  const bool json_lines = is_json_lines(file);
  std::vector<Passage> passages;
  size_t line_number = 0, total_tokens = 0;
  for (size_t start = 0, end = 0; start < file.text.size() && total_tokens < enough_tokens; start = end + 1) {
    end = std::min(file.text.find_first_of("\r\n", start), file.text.size());
    ++line_number;
    const std::string_view line = trim(file.text.substr(start, end - start));
    if (line.empty()) continue;
    try {
      if (passages.size() == kMostPrompts) fail(ErrorKind::invalid_input, "the limit is {} prompts", kMostPrompts);
      const std::vector<Token> tokens = json_lines ? encode_json(tokenizer, line) : encode_message(tokenizer, line);
      if (tokens.empty()) fail(ErrorKind::invalid_input, "it has no tokens");
      passages.push_back({tokens, static_cast<uint32_t>(tokens.size() - 1)});
      total_tokens += tokens.size();
    } catch (const Error& error) {
      fail(error.kind(), "line {} of {}: {}", line_number, file.name, error.what());
    }
  }
  if (passages.empty()) fail(ErrorKind::invalid_input, "{} has no prompts", file.name);
  return passages;
}

std::vector<Passage> text_passages(const Tokenizer& tokenizer, std::string_view text, const Windows& windows) {
  const uint32_t least_tokens = windows.skip + 2;
  if (windows.size < uint64_t{windows.skip} + 2) {
    fail(ErrorKind::invalid_input, "skipping {} tokens leaves none to score in a window of {}", windows.skip,
         windows.size);
  }
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  if (const size_t offset = find_invalid_utf8(text); offset != std::string_view::npos) {
    fail(ErrorKind::invalid_input, "the text is not valid UTF-8 at byte {}", offset);
  }
  const std::vector<Token> tokens = encode_start(tokenizer, text, windows.tokens > 0 ? windows.tokens : UINT64_MAX);
  if (tokens.size() < least_tokens) {
    fail(ErrorKind::invalid_input, "scoring needs {} tokens of text, but got {}", least_tokens, tokens.size());
  }
  std::vector<Passage> passages;
  for (std::span rest(tokens); rest.size() >= least_tokens;) {
    const std::span window = rest.first(std::min<size_t>(windows.size, rest.size()));
    passages.push_back({{window.begin(), window.end() - 1}, windows.skip, window.back()});
    if (tokens.front() == tokenizer.bos()) passages.back().tokens.front() = tokens.front();
    rest = rest.subspan(window.size());
  }
  return passages;
}

std::string requests_json(const Workload& workload, size_t vocabulary) {
  std::string lines;
  for (const Request& request : workload.requests()) lines += (lines.empty() ? "" : ",\n") + request.json().dump();
  return formatted("{{\"version\": 1, \"vocabulary\": {}, \"requests\": [\n{}\n]}}\n", vocabulary, lines);
}

}  // namespace weft::validate
