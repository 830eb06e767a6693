#pragma once

#include <vector>

#include "chat/parameters.h"
#include "engine/engine.h"

namespace weft::chat {

// From `prompt`: text, or token ids.
std::vector<Token> text_prompt(const Engine& engine, Parameters& request);

// From `messages` and `chat_template_kwargs`, through the model's template.
std::vector<Token> chat_prompt(const Engine& engine, Parameters& request);

}  // namespace weft::chat
