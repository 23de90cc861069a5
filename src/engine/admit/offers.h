#pragma once

#include "engine/admit/book.h"

namespace muster::engine {

// Chooses flavors by quota: pod sets in order, each seeing the demand of those before it. `counts` has one entry for
// each pod set. What stands in the way goes to `notes`, if given.
Offer makeOffer(Book& book, WorkloadId id, std::span<const int> counts, const std::set<Choice>& ruledOut,
                std::vector<std::string>* notes = nullptr);

}  // namespace muster::engine
