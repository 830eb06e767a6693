#include "text_input.h"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <iostream>

#include "base/error.h"

namespace weft::cli {
namespace {

// Several times the longest context of any model.
constexpr size_t kLongestTextBytes = size_t{16} << 20U;

void check_length(const std::string& text) {
  if (text.size() > kLongestTextBytes) fail(ErrorKind::invalid_input, "the text is longer than the limit of 16 MiB");
}

}  // namespace

std::optional<std::string> read_line(std::istream& input) {
  std::string line;
  for (char next = 0; next != '\n' && input.get(next); check_length(line)) line += next;
  if (line.empty()) return std::nullopt;
  if (line.ends_with("\r\n")) line.erase(line.size() - 2, 1);
  if (constexpr std::string_view mark = "\uFEFF"; line.starts_with(mark)) line.erase(0, mark.size());
  return line;
}

std::string read_text_file(const std::string& path) {
  std::ifstream file;
  if (path != "-") file.open(path, std::ios::binary);
  std::istream& input = path == "-" ? std::cin : file;
  std::string text;
  while (const auto line = read_line(input)) check_length(text += *line);
  if (!input.eof()) fail(ErrorKind::io, "cannot read {}: {}", path, std::strerror(errno));
  return text;
}

}  // namespace weft::cli
