#pragma once

#include <tuple>

#include "base/hash_map.h"
#include "control/confinement.h"
#include "dialect/history/notice.h"

namespace muster::control::history {

// Users submit these kinds as jobs. One that is beneath another, as a JobSet's Job is, is only a part of it.
inline bool isSubmitted(const dialect::JobKind& kind) { return kind.canQueue() || kind.isService(); }

// This turns attempts into the notices of whole jobs: a sweep of many attempts starts once, and ends once. A job that
// muster watches says itself how it ended. Any other, like a plain pod, ends with its attempt.
class Noticer {
 public:
  Noticer(const Options& options, const Confinement& confinement) : options_(options), confinement_(confinement) {}

  void observe(const ObjectRef& ref, const manifest::Value& object);
  void forget(const ObjectRef& ref);
  // Call this as an attempt begins, if its job is not one that observe() hears of.
  void adopt(const Attempt& attempt, const Symbol& apiVersion, std::string_view url);
  void noteRunning(const Attempt& attempt, Time at);
  void noteEnd(const Attempt& attempt);
  // This tells what the jobs themselves have said. Call it after their attempts have been noted.
  void conclude(Time now);
  bool hasNews() const { return !said_.empty(); }

 private:
  struct NoticedJob {
    // The next notice is made from this.
    dialect::Notice draft;
    bool observed = false;
    bool running = false;
    bool over = false;
  };
  struct JobStatement {
    std::shared_ptr<NoticedJob> job;
    dialect::Notice::Type type;
    // This is kNever for the present.
    Time at = kNever;
    std::string reason;
  };
  // These are the namespace, the kind and the name.
  using NoticedKey = std::tuple<Symbol, Symbol, Symbol>;

  NoticedJob* jobOf(const Attempt& attempt) const;
  void tell(const NoticedJob& job, dialect::Notice::Type type, Time at, std::string_view reason = {}) const;

  const Options& options_;
  const Confinement& confinement_;
  HashMap<NoticedKey, std::shared_ptr<NoticedJob>> jobs_;
  std::vector<JobStatement> said_;
};

}  // namespace muster::control::history
