#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

// Summaries of a stream of values, in memory that does not grow with it.
namespace weft::validate {

struct Estimate {
  double mean;
  std::optional<double> margin;  // half the 95% confidence interval; one value gives none

  bool excludes_zero() const { return margin && (mean > *margin || mean < -*margin); }
};

// A mean whose interval allows for neighbouring values being alike, as the tokens of a text are: it comes from the
// spread between up to 32 runs of consecutive values.
class BatchMeans {
 public:
  BatchMeans() = default;
  explicit BatchMeans(uint64_t expected_count);

  void add(double value);
  Estimate estimate() const;
  // Of the differences between this stream's values and those of one as long.
  Estimate minus(const BatchMeans& other) const;

 private:
  struct Batch {
    double sum = 0;
    double count = 0;
  };

  uint64_t expected_count_ = 0;
  uint64_t count_ = 0;
  std::vector<Batch> batches_;
};

// Counts values that are not negative, in bins 0.3% wide.
class Histogram {
 public:
  void add(double value);
  // Interpolated between ranks, as NumPy does. There must be a value.
  double quantile(double share) const;
  double max() const { return max_; }

 private:
  double at_rank(uint64_t rank) const;

  std::map<double, uint64_t> bins_;  // by the logarithm of their middle
  uint64_t count_ = 0;
  double max_ = 0;
};

}  // namespace weft::validate
