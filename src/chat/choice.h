#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "chat/reply_parser.h"
#include "chat/request.h"

namespace weft::chat {

// Letters and digits that do not repeat.
std::string random_id(size_t length);

// One of a reply's `choices`, from its generation.
class Choice {
 public:
  // The request must outlive this.
  Choice(const Engine& engine, const ApiRequest& request, uint32_t index);

  // Reads what has arrived, and returns what there is to send: a stream's pieces, or at its end the whole choice.
  std::vector<Json> take();

  bool finished() const { return finish_.has_value(); }
  Generation& generation() { return generation_; }

 private:
  struct Scored {
    Token token;
    Logprobs logprobs;
  };

  Json describe();
  Json message() const;
  Json chat_logprobs() const;
  Json text_logprobs();

  const ApiRequest& request_;
  uint32_t index_;
  std::optional<Tokenizer> tokenizer_;  // if log-probabilities are wanted
  Generation generation_;
  ReplyParser parser_;
  bool started_ = false;
  std::optional<Finish> finish_;
  size_t text_offset_ = 0;

  // Not sent yet.
  Delta delta_;
  std::vector<Scored> scored_;
};

}  // namespace weft::chat
