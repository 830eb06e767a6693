#include "graph/history.h"

#include <algorithm>
#include <stdexcept>

#include "base/arithmetic.h"

namespace weft {
namespace {

// Going back by up to this many positions, as after surplus steps or a rejected draft, replays at most as many again.
constexpr uint32_t kPeriod = 16;

}  // namespace

History::History(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (const auto* attention = std::get_if<op::Attention>(&node.op)) window_ = std::max(window_, attention->window);
    recurrent_ = recurrent_ || state_values(node) > 0;
  }
  // A step stores all its rows before the first one attends.
  if (window_ > 0) ring_ = round_up(window_ + kMostStepRows, 256U);
}

uint32_t History::resumable(const Past& past, uint32_t position) const {
  if (recurrent_) {
    uint32_t latest = 0;
    for (const uint32_t copy : past.copies) latest = copy <= position ? std::max(latest, copy) : latest;
    position = latest;
  }
  return past.oldest == 0 || position + 1 >= past.oldest + window_ ? position : 0;
}

uint32_t History::rewind(SequenceId sequence, uint32_t position) {
  Past& past = pasts_[sequence];
  const uint32_t start = resumable(past, position);
  // Prompts that part at one place, as after a system message, tend to do so again.
  if (position - start > 2 * kPeriod) past.fork = position;
  return start;
}

std::span<const History::Access> History::advance(std::span<const Row> rows) {
  accesses_.clear();
  for (uint32_t first = 0, end = 0; first < rows.size(); first = end) {
    while (end < rows.size() && rows[end].sequence == rows[first].sequence) ++end;
    accesses_.resize(end, {first, kNoCopy, kNoCopy});
    Past& past = pasts_[rows[first].sequence];
    const uint32_t start = rows[first].position;
    if (resumable(past, start) != start) throw std::logic_error("a sequence was run from a position that it forgot");

    const uint32_t next = rows[end - 1].position + 1;
    if (start == 0) past.oldest = 0;
    if (ring_ > 0 && next > ring_) past.oldest = std::max(past.oldest, next - ring_);
    if (recurrent_) place_copies(past, start, std::span(accesses_).subspan(first));
  }
  return accesses_;
}

void History::place_copies(Past& past, uint32_t start, std::span<Access> run) const {
  const uint32_t next = start + static_cast<uint32_t>(run.size());
  const uint32_t recent = next / kPeriod * kPeriod;
  const std::array<uint32_t, kCopies> wanted = {start,         next,     recent, recent - std::min(recent, kPeriod),
                                                past.bookmark, past.fork};
  const auto find = [&](uint32_t position) {
    return static_cast<uint32_t>(std::ranges::find(past.copies, position) - past.copies.begin());
  };
  for (uint32_t& copy : past.copies) {
    if (copy > start || std::ranges::count(wanted, copy) == 0) copy = 0;
  }
  for (Access& access : run) access.load = start > 0 ? find(start) : kNoCopy;
  for (const uint32_t position : wanted) {
    if (position <= start || position > next || find(position) < kCopies) continue;
    const uint32_t unused = find(0);
    past.copies[unused] = position;
    run[position - 1 - start].store = unused;
  }
}

}  // namespace weft
