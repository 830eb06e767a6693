#pragma once

#include <cstdint>
#include <cstdio>
#include <functional>
#include <string>
#include <string_view>

namespace weft::cli {

bool is_terminal(std::FILE* stream);

// Replaces control characters other than newline and tab, with which text could command a terminal.
std::string printable(std::string_view text);

// Writes and flushes, or throws. A terminal gets the text made printable.
void print(std::string_view text, std::FILE* stream = stdout);

// Takes bytes done and bytes in all. Draws on stderr if that is a terminal, and erases itself when done or dropped.
std::function<void(uint64_t, uint64_t)> progress_bar(std::string label);

// Such as "1.2 GB".
std::string format_bytes(uint64_t bytes);

}  // namespace weft::cli
