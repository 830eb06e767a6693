#include "validate/statistics.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace weft::validate {
namespace {

// The 97.5th percentile of Student's t, for 1 to 31 degrees of freedom.
constexpr std::array kStudentT = {12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201,
                                  2.179,  2.160, 2.145, 2.131, 2.120, 2.110, 2.101, 2.093, 2.086, 2.080, 2.074,
                                  2.069,  2.064, 2.060, 2.056, 2.052, 2.048, 2.045, 2.042, 2.040};

constexpr double kBinsPerOctave = 256;

}  // namespace

BatchMeans::BatchMeans(uint64_t expected_count)
    : expected_count_(expected_count), batches_(std::min<uint64_t>(expected_count, kStudentT.size() + 1)) {}

void BatchMeans::add(double value) {
  Batch& batch = batches_.at(count_++ * batches_.size() / expected_count_);
  batch.sum += value;
  batch.count += 1;
}

Estimate BatchMeans::estimate() const {
  double sum = 0;
  for (const Batch& batch : batches_) sum += batch.sum;
  const auto count = static_cast<double>(count_);
  const double mean = sum / count;
  if (batches_.size() < 2) return {mean};
  double squares = 0;
  for (const Batch& batch : batches_) squares += std::pow(batch.sum - mean * batch.count, 2);
  const auto batches = static_cast<double>(batches_.size());
  return {mean, kStudentT[batches_.size() - 2] * std::sqrt(squares * batches / (batches - 1)) / count};
}

Estimate BatchMeans::minus(const BatchMeans& other) const {
  BatchMeans differences = *this;
  for (size_t i = 0; i < batches_.size(); ++i) differences.batches_[i].sum -= other.batches_.at(i).sum;
  return differences.estimate();
}

void Histogram::add(double value) {
  ++bins_[std::round(std::log2(value) * kBinsPerOctave) / kBinsPerOctave];  // zero's is minus infinity
  ++count_;
  max_ = std::max(max_, value);
}

double Histogram::quantile(double share) const {
  const double rank = share * static_cast<double>(count_ - 1);
  const auto below = static_cast<uint64_t>(rank);
  return std::lerp(at_rank(below), at_rank(below + 1), rank - std::floor(rank));
}

double Histogram::at_rank(uint64_t rank) const {
  uint64_t seen = 0;
  for (const auto& [logarithm, count] : bins_) {
    seen += count;
    if (seen > rank && rank + 1 < count_) return std::min(std::exp2(logarithm), max_);
  }
  return max_;
}

}  // namespace weft::validate
