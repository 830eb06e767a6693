#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "base/json.h"

namespace weft::chat {

// An error that one parameter is to blame for.
class ParameterError : public Error {
 public:
  ParameterError(ErrorKind kind, std::string parameter, std::string_view complaint)
      : Error(kind, parameter + " " + std::string(complaint)), parameter_(std::move(parameter)) {}
  const std::string& parameter() const { return parameter_; }

 private:
  std::string parameter_;
};

// Reads the members of a JSON object, and keeps track of them so that none is silently ignored. Null counts as absent.
// A member of the wrong type throws, by name.
class Parameters {
 public:
  // `path` is where the object lies, such as "messages[0]"; it is empty for the request.
  Parameters(const Json& object, std::string path);

  // Null if it is absent.
  const Json* find(std::string_view name);
  const Json& required(std::string_view name);

  std::optional<bool> boolean(std::string_view name);
  std::optional<float> number(std::string_view name);
  std::optional<std::string> string(std::string_view name);
  std::string required_string(std::string_view name);
  std::optional<int64_t> integer(std::string_view name, int64_t least, int64_t most);

  // Throws `unsupported` unless the member is absent or has a value that changes nothing. `harmless` is a JSON array.
  void refuse_unless(std::string_view name, std::string_view harmless);
  // Throws `unsupported` for any member that was not asked for.
  void refuse_others() const;

  // These throw `invalid_input` and `unsupported`.
  [[noreturn]] void reject(std::string_view name, std::string_view expected) const;
  [[noreturn]] void refuse(std::string_view name, std::string_view complaint) const;
  std::string path(std::string_view name) const;

 private:
  const Json& object_;
  std::string path_;
  std::set<std::string, std::less<>> seen_;
};

}  // namespace weft::chat
