#pragma once

#include <array>

#include "dialect/history/attempt.h"

// What `muster usage` prints.
namespace muster::report {

class Usage {
 public:
  // `by` is "queue", "namespace" or "job".
  Usage(const std::vector<dialect::Attempt>& attempts, std::string by);

  std::string table() const;
  std::string csv() const;
  manifest::Value value() const;

 private:
  struct Row {
    std::string name;
    int64_t attempts = 0;
    // GPU hours, those of them that were borrowed, and the same for TPUs.
    std::array<double, 4> hours{};

    void add(const dialect::Attempt& attempt);
  };

  std::string by_;
  std::vector<Row> rows_;
  Row total_;
  Time from_ = kNever;
  Time to_ = 0;
};

}  // namespace muster::report
