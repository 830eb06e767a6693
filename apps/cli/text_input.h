#pragma once

#include <istream>
#include <optional>
#include <string>

namespace weft::cli {

// The next line, with "\n" for whatever ended it and without a byte order mark. Empty at the end of the input.
std::optional<std::string> read_line(std::istream& input);

// All the lines of a file, or of stdin if `path` is "-".
std::string read_text_file(const std::string& path);

}  // namespace weft::cli
