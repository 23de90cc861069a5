#include "dialect/core/requests.h"

#include <algorithm>

#include "base/error.h"
#include "base/quantity.h"
#include "dialect/core/fields.h"

namespace muster::dialect {
namespace {

using manifest::Value;
using model::Amount;
using model::Resources;

bool mentions(const Resources& resources, const Symbol& resource) {
  return std::ranges::find(resources, resource, &Amount::resource) != resources.end();
}

void addTo(Resources& total, const Resources& more) {
  for (const auto& [resource, value] : more) {
    int64_t& sum = model::amountFor(total, resource);
    sum = std::min(sum + value, kMaxQuantity);
  }
}

void raiseTo(Resources& total, const Resources& least) {
  for (const auto& [resource, value] : least) {
    int64_t& amount = model::amountFor(total, resource);
    amount = std::max(amount, value);
  }
}

Resources readableResources(const Value& quantities) {
  Resources readable;
  if (!quantities.isObject()) return readable;
  for (const manifest::Member& member : quantities.members()) {
    try {
      addTo(readable, decodeResources(Value::object({member})));
    } catch (const InputError&) {
      continue;
    }
  }
  return readable;
}

class RequestSum {
 public:
  RequestSum(const Value& pod, Resources (*read)(const Value&))
      : spec_(pod["spec"]), status_(pod["status"]), read_(read) {}

  Resources total() const {
    Resources total = ofContainers();
    applyPodLevel(total);
    addTo(total, read_(spec_["overhead"]));
    return total;
  }

 private:
  // Sidecars run beside everything that starts after them; other init containers run one at a time.
  Resources ofContainers() const {
    Resources running;
    Resources startupPeak;
    for (const Value& container : spec_["initContainers"].items()) {
      if (isSidecar(container)) {
        addTo(running, afterResize(container, status_["initContainerStatuses"]));
      } else {
        Resources starting = running;
        addTo(starting, declared(container));
        raiseTo(startupPeak, starting);
      }
    }
    for (const Value& container : spec_["containers"].items()) {
      addTo(running, afterResize(container, status_["containerStatuses"]));
    }
    raiseTo(running, startupPeak);
    return running;
  }

  Resources declared(const Value& container) const {
    Resources requests = read_(container["resources"]["requests"]);
    for (const Amount& limit : read_(container["resources"]["limits"])) {
      if (!mentions(requests, limit.resource)) requests.push_back(limit);
    }
    return requests;
  }

  // During a resize in place, a container holds the larger of its old and new sizes.
  Resources afterResize(const Value& container, const Value& statuses) const {
    for (const Value& status : statuses.items()) {
      if (status["resources"].isNull() || status["name"] != container["name"]) continue;
      Resources held = read_(status["resources"]["requests"]);
      raiseTo(held, read_(status["allocatedResources"]));
      const Value& resize = findCondition(status_["conditions"], "PodResizePending");
      if (resize["reason"].text() != "Infeasible") raiseTo(held, declared(container));
      return held;
    }
    return declared(container);
  }

  void applyPodLevel(Resources& total) const {
    const auto isHugePages = [](const Symbol& resource) { return resource.view().starts_with("hugepages-"); };
    const auto isElastic = [](const Symbol& resource) {
      return resource.view() == model::kCpu || resource.view() == model::kMemory;
    };
    for (const auto& [resource, limit] : read_(spec_["resources"]["limits"])) {
      if (isHugePages(resource) || (isElastic(resource) && !mentions(total, resource))) {
        model::amountFor(total, resource) = limit;
      }
    }
    for (const auto& [resource, request] : read_(spec_["resources"]["requests"])) {
      if (isHugePages(resource) || isElastic(resource)) model::amountFor(total, resource) = request;
    }
    if (spec_["resources"].isNull() || status_["resources"].isNull()) return;
    // During a resize in place, the pod too holds the larger of its old and new sizes.
    Resources held = read_(status_["resources"]["requests"]);
    raiseTo(held, read_(status_["allocatedResources"]));
    const bool infeasible = findCondition(status_["conditions"], "PodResizePending")["reason"].text() == "Infeasible";
    for (const auto& [resource, amount] : held) {
      if (!isElastic(resource)) continue;
      int64_t& counted = model::amountFor(total, resource);
      counted = infeasible ? amount : std::max(counted, amount);
    }
  }

  const Value& spec_;
  const Value& status_;
  Resources (*read_)(const Value&);
};

}  // namespace

bool isSidecar(const Value& initContainer) { return initContainer["restartPolicy"].text() == "Always"; }

Resources decodeRequests(const Value& pod) { return RequestSum(pod, decodeResources).total(); }

Resources salvageRequests(const Value& pod) {
  try {
    return RequestSum(pod, readableResources).total();
  } catch (const InputError&) {
    return {};
  }
}

}  // namespace muster::dialect
