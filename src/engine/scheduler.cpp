#include "engine/scheduler.h"

#include <algorithm>
#include <chrono>

#include "base/error.h"

namespace weft {

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Scheduler::Scheduler(std::unique_ptr<Backend> backend, SchedulerOptions options)
    : backend_(std::move(backend)), options_(std::move(options)) {}

void Scheduler::check_open() const {
  if (closed_) fail(ErrorKind::aborted, "the model has been unloaded");
}

std::shared_ptr<Job> Scheduler::add(Request request) {
  check_open();
  auto job = std::make_shared<Job>();
  const auto room = static_cast<uint32_t>(options_.context - request.prompt.size());
  job->max_tokens = std::min(request.max_tokens.value_or(room), room);
  job->request = std::move(request);
  if (job->max_tokens == 0) job->finish = Finish::length;
  std::erase_if(waiting_, [](const auto& other) { return other->over(); });
  waiting_.push_back(job);
  return job;
}

Task<> Scheduler::advance() {
  if (turn_.taken()) co_return co_await turn_.ended();
  check_open();
  const auto hold = turn_.take();
  retire();
  admit();
  for (const auto& job : running_) {
    if (!job->over() && !job->prefilled()) co_await prefill(job);
  }
  co_await decode();
  if (!reads_.empty()) co_await receive_read();
}

// Surplus steps may still be queued for a retired job. They write only past what is remembered here, and before any
// step of the sequence's next job.
void Scheduler::retire() {
  for (const auto& job : running_) {
    if (!job->over()) continue;
    std::vector<Token> held = std::move(job->request.prompt);
    for (const Job::Arrival& arrival : job->output) held.push_back(arrival.token);
    held.resize(std::min<size_t>(held.size(), job->position));
    cache_.give_back(job->sequence, std::move(held));
  }
  std::erase_if(running_, [](const auto& job) { return job->over(); });
  if (std::exchange(failed_, false)) cache_.clear(*backend_);
}

void Scheduler::admit() {
  const double now_seconds = options_.clock_seconds();
  for (; !waiting_.empty() && running_.size() < kMostStreams; waiting_.pop_front()) {
    const auto& job = waiting_.front();
    if (job->over()) continue;
    // The prompt's last token always runs, for its logits.
    const std::span prompt(job->request.prompt);
    const auto claim = cache_.claim(prompt.first(job->request.reuse_prefix ? prompt.size() - 1 : 0));
    job->sequence = claim.sequence;
    job->position = job->cached_tokens = claim.shared_tokens;
    job->start_seconds = now_seconds;
    running_.push_back(job);
  }
}

// Queues the prompt's next piece. The first token gets a read of its own, so that it waits for no later step.
Task<> Scheduler::prefill(const std::shared_ptr<Job>& job) {
  const std::vector<Token>& prompt = job->request.prompt;
  const size_t end = std::min(size_t{job->position} + options_.prefill_rows, prompt.size());
  rows_.clear();
  for (uint32_t position = job->position; position < end; ++position) {
    rows_.push_back({prompt[position], job->sequence, position, position + 1 == prompt.size()});
  }
  next_read_.follows_prefill = true;
  try {
    if (job->position == job->cached_tokens) {
      co_await backend_->start_sampling(job->sequence, job->request.sampling, prompt);
    }
    co_await backend_->submit(rows_);
  } catch (...) {
    fail_jobs({job});
    request_read();
    co_return;
  }
  job->position = static_cast<uint32_t>(end);
  if (!job->prefilled()) co_return;
  next_read_.owners.push_back(job);
  ++next_read_.steps;
  ++steps_unread_;
  request_read();
}

// Queues steps with a row for each decoding job, until enough are in flight.
Task<> Scheduler::decode() {
  const uint32_t most_unread = prefill_in_flight() ? pacer_.steps_in_flight_at_start() : pacer_.steps_in_flight();
  Jobs jobs;
  while (steps_unread_ < most_unread) {
    jobs.clear();
    rows_.clear();
    for (const auto& job : running_) {
      // The row at position p samples the token at p + 1.
      if (job->over() || !job->prefilled() || job->position + 1 >= job->request.prompt.size() + job->max_tokens) {
        continue;
      }
      jobs.push_back(job);
      rows_.push_back({kLastSampled, job->sequence, job->position, true});
    }
    if (jobs.empty()) break;
    try {
      co_await backend_->submit(rows_);
    } catch (...) {
      fail_jobs(jobs);
      request_read();
      break;
    }
    for (const auto& job : jobs) ++job->position;
    next_read_.owners.insert(next_read_.owners.end(), jobs.begin(), jobs.end());
    ++steps_unread_;
    if (++next_read_.steps >= pacer_.steps_per_read()) request_read();
  }
  // Leftover steps join the next read if more will follow, or else small reads would breed small reads.
  if (next_read_.steps > 0 && (steps_unread_ < most_unread || reads_.empty())) request_read();
}

// Also called after a step has failed, so that any tokens it did sample come last in a read, where they are ignored.
void Scheduler::request_read() {
  next_read_.steps_unread = options_.run_ahead && !prefill_in_flight() ? steps_unread_ : 0;
  next_read_.request_seconds = options_.clock_seconds();
  Read read = std::exchange(next_read_, {});
  try {
    backend_->request_tokens();
    reads_.push_back(std::move(read));
  } catch (...) {
    steps_unread_ -= read.steps;
    fail_jobs(running_);
  }
}

Task<> Scheduler::receive_read() {
  const Read read = std::move(reads_.front());
  reads_.pop_front();
  steps_unread_ -= read.steps;
  try {
    const std::vector<Token> tokens = co_await backend_->receive_tokens();
    if (tokens.size() < read.owners.size()) fail(ErrorKind::device, "the device lost sampled tokens");
    const double now_seconds = options_.clock_seconds();
    // A read that nobody wanted may have lain finished for any time.
    const bool awaited = std::ranges::any_of(read.owners, [](const auto& job) { return !job->over(); });
    if (awaited && read.steps_unread > 0) pacer_.observe(read.steps_unread, now_seconds - read.request_seconds);
    for (size_t i = 0; i < read.owners.size(); ++i) deliver(*read.owners[i], tokens[i], now_seconds);
  } catch (...) {
    fail_jobs(read.owners);
  }
}

void Scheduler::deliver(Job& job, Token token, double now_seconds) {
  if (job.over()) return;
  job.output.push_back({token, now_seconds - job.start_seconds});
  if (std::ranges::count(job.request.stop_tokens, token) > 0) {
    job.finish = Finish::stop;
  } else if (job.output.size() == job.max_tokens) {
    job.finish = Finish::length;
  }
}

void Scheduler::fail_jobs(const Jobs& jobs) {
  for (const auto& job : jobs) {
    if (!job->over()) job->error = std::current_exception();
  }
  failed_ = true;
}

bool Scheduler::prefill_in_flight() const {
  return next_read_.follows_prefill || std::ranges::any_of(reads_, &Read::follows_prefill);
}

Task<> Scheduler::lend(uint32_t sequences, Borrower borrower) {
  while (turn_.taken()) co_await turn_.ended();
  check_open();
  const auto hold = turn_.take();
  if (next_read_.steps > 0) request_read();
  retire();
  std::vector<SequenceId> lent(sequences);
  for (SequenceId& sequence : lent) sequence = cache_.claim_empty();
  std::exception_ptr error;
  try {
    co_await borrower(*backend_, lent);
  } catch (...) {
    error = std::current_exception();
    failed_ = true;
  }
  for (const SequenceId sequence : lent) {
    cache_.give_back(sequence, {});
    backend_->release(sequence);
  }
  if (error) std::rethrow_exception(error);
}

Task<> Scheduler::close() {
  closed_ = true;
  const auto abort = [](const auto& job) {
    if (!job->over()) job->finish = Finish::aborted;
  };
  std::ranges::for_each(waiting_, abort);
  std::ranges::for_each(running_, abort);
  while (turn_.taken()) co_await turn_.ended();
  const auto hold = turn_.take();
  while (!reads_.empty()) co_await receive_read();
  backend_.reset();
}

}  // namespace weft
