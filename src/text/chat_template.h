#pragma once

#include <string>
#include <string_view>

#include "base/json.h"
#include "text/vocabulary.h"

namespace weft {

// Writes a chat as the prompt that transformers would, or as a plain transcript if the model has no template.
class ChatTemplate {
 public:
  // How the next turn of the plain transcript begins.
  static constexpr std::string_view kTranscriptStops[] = {"\nUser:", "\nAssistant:"};

  explicit ChatTemplate(const Vocabulary& vocabulary);

  bool is_transcript() const { return transcript_; }
  bool mentions(std::string_view text) const;
  std::string render(const Json& chat) const;

 private:
  NamedTexts sources_;
  NamedTexts special_tokens_;  // "bos_token" and so on
  bool transcript_;
};

}  // namespace weft
