#pragma once

#include <functional>
#include <string>

#include "engine/generation.h"

namespace weft::cli {

// Reads a generation to its end, showing `on_piece` each piece, and returns them joined. Ctrl-C aborts it; a second
// one ends the program.
Piece read_reply(Generation& generation, const std::function<void(const Piece&)>& on_piece);

// Token counts and speeds, in one line.
std::string describe(const Piece& reply, const Usage& usage);

}  // namespace weft::cli
