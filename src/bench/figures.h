#pragma once

#include <span>

#include "bench/result.h"

// The numbers by which runs are compared.
namespace muster::bench {

struct Figure {
  std::string name;
  std::string_view unit;
  // Infinite for a percentile that falls on unfinished work.
  double value = 0;
  bool higherIsBetter = false;
  // A smaller change is never a regression: it is below what the method resolves.
  double resolution = 0;
  // It explains the other figures, so it is shown and never judged.
  bool context = false;
};

std::vector<Figure> figuresOf(const Result& result);
// With its unit.
std::string formatFigure(double value, std::string_view unit);

// One scheduler's runs of one load, from the latest batch that has any.
struct Contender {
  std::string scheduler;
  std::vector<const Result*> runs;

  bool passed() const;
  std::optional<Spread> spread(std::string_view figure) const;
};

struct Contest {
  std::string load;
  std::vector<Contender> contenders;

  // Those that any run has. Their values mean nothing.
  std::vector<Figure> figures() const;
};

// Results must be oldest first, and outlive the answer.
std::vector<Contest> contestsOf(std::span<const Result> results);

// Of the rounds that both passed, each giving one ratio.
std::optional<Spread> ratioOf(const Contender& first, const Contender& second, std::string_view figure);

// Rows of text, headings first: each scheduler's median and range, then the first one's ratio to each other.
std::vector<std::vector<std::string>> tabulate(const Contest& contest);

// What is worse than in the baseline by more than `tolerance` (0.1 for 10%), or did not pass. Throws InputError if
// nothing can be compared.
std::vector<std::string> regressionsOf(std::span<const Result> results, std::span<const Result> baseline,
                                       double tolerance);

}  // namespace muster::bench
