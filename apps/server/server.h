#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "engine/engine.h"

namespace weft::server {

struct Options {
  std::string host = "127.0.0.1";
  uint16_t port = 8080;  // 0 for any that is free
  std::string api_key;
  std::vector<std::string> origins;  // of the pages that may use the server
  uint32_t parallel = 8;             // replies that decode together
  uint32_t queue = 64;               // and those that may wait
  std::string lab;                   // the folder of the built lab page; empty for none
};

// OpenAI's API over HTTP.
class Server {
 public:
  // Takes the port, so that a clash shows before a model is loaded.
  explicit Server(Options options);
  ~Server();

  std::string url() const;

  // Serves until `stop` is set, then ends the requests in progress with an error and waits for their connections.
  void run(const Engine& engine, const std::atomic<bool>& stop);

 private:
  class Routes;
  std::unique_ptr<Routes> routes_;
};

}  // namespace weft::server
