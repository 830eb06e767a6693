#include "reply.h"

#include <format>

#include "signal_trap.h"

namespace weft::cli {

Piece read_reply(Generation& generation, const std::function<void(const Piece&)>& on_piece) {
  const SignalTrap trap(SIGINT);
  Piece whole;
  while (!whole.finish) {
    if (SignalTrap::caught) generation.abort();
    const Piece piece = generation.next().get();
    on_piece(piece);
    whole.tokens.insert(whole.tokens.end(), piece.tokens.begin(), piece.tokens.end());
    whole.text += piece.text;
    whole.finish = piece.finish;
  }
  return whole;
}

std::string describe(const Piece& reply, const Usage& usage) {
  const auto speed = [](double tokens_per_s) {
    return tokens_per_s > 0 ? std::format(" at {:.1f} tokens/s", tokens_per_s) : "";
  };
  const std::string cached = usage.cached_tokens > 0 ? std::format(" ({} cached)", usage.cached_tokens) : "";
  return std::format("[{}prompt: {}{}{}; reply: {}{}]\n", reply.finish == Finish::aborted ? "stopped; " : "",
                     usage.prompt_tokens, cached, speed(usage.prefill_tokens_per_s()), usage.completion_tokens,
                     speed(usage.decode_tokens_per_s()));
}

}  // namespace weft::cli
