#pragma once

#include "chat/reply_format.h"
#include "engine/request.h"

namespace weft::chat {

// Gives the request the grammar that makes its reply follow the format, if that constrains it, and shows the control
// tokens that the format is written with.
void apply_format(const Tokenizer& tokenizer, const ReplyFormat& format, Request& request);

}  // namespace weft::chat
