#include "model/needs.h"

#include <algorithm>

#include "base/hash_map.h"

namespace muster::model {
namespace {

// Writes values so that different ones never give the same bytes.
class KeyWriter {
 public:
  template <typename... Values>
  KeyWriter& operator()(const Values&... values) {
    (write(values), ...);
    return *this;
  }
  std::string take() { return std::move(key_); }

 private:
  template <typename Scalar>
    requires std::is_scalar_v<Scalar>
  void write(Scalar scalar) {
    key_.append(reinterpret_cast<const char*>(&scalar), sizeof scalar);
  }
  template <typename Item>
  void write(const std::vector<Item>& items) {
    write(static_cast<uint32_t>(items.size()));
    for (const Item& item : items) write(item);
  }
  template <typename Item>
  void write(const std::optional<Item>& item) {
    write(item.has_value());
    if (item) write(*item);
  }
  void write(const Symbol& symbol) {
    write(static_cast<uint32_t>(symbol.view().size()));
    key_ += symbol.view();
  }
  void write(const Amount& it) { (*this)(it.resource, it.value); }
  void write(const Label& it) { (*this)(it.key, it.value); }
  void write(const Requirement& it) { (*this)(it.key, it.op, it.values); }
  void write(const Toleration& it) { (*this)(it.key, it.value, it.anyValue, it.effect); }
  void write(const NodeTerm& it) { (*this)(it.labels, it.name); }
  void write(const PreferredNodeTerm& it) { (*this)(it.weight, it.term); }
  void write(const NodeFilter& it) { (*this)(it.selector, it.required, it.preferred, it.tolerations, it.reaches); }
  void write(const Reach& it) { (*this)(it.of, it.terms); }
  void write(const DeviceOption& it) {
    (*this)(it.kind, it.count, it.matches, it.nodes, it.differs, it.amounts, it.barredBy);
  }
  void write(const DeviceClaim& it) {
    (*this)(it.of, it.sharedAs, it.requests, it.sameAttributes, it.distinctAttributes, it.serves);
  }
  void write(const Volume& it) { (*this)(it.driver, it.sharedAs, it.exclusive); }
  void write(const PodMatcher& it) { (*this)(it.labels, it.namespaces, it.namespaceSelector); }
  void write(const PodTerm& it) { (*this)(it.pods, it.topologyKey, it.weight); }
  void write(const HostPort& it) { (*this)(it.address, it.protocol, it.port); }
  void write(const GpuShare& it) { (*this)(it.devices, it.thousandths, it.memoryMib); }
  void write(const Spread& it) {
    (*this)(it.pods, it.topologyKey, it.maxSkew, it.minDomains, it.required, it.honourNodeAffinity, it.honourTaints);
  }

  std::string key_;
};

struct InternedNeeds;

auto& needsTable() {
  // This is never destroyed, since needs in static storage outlive thread-local objects.
  thread_local auto* table = new boost::unordered_flat_map<std::string_view, std::weak_ptr<const Needs>, TextHash>;
  return *table;
}

struct InternedNeeds {
  Needs needs;
  std::string key;

  ~InternedNeeds() { needsTable().erase(key); }
};

}  // namespace

bool usesAccelerators(const Needs& needs) {
  return needs.gpuShare.devices > 0 || acceleratorsIn(needs.requests) + acceleratorsIn(needs.surcharge) > 0;
}

SharedNeeds intern(Needs needs) {
  std::erase_if(needs.requests, [](const Amount& amount) { return amount.value == 0; });
  std::ranges::sort(needs.requests, {}, &Amount::resource);
  std::ranges::sort(needs.nodes.selector, {}, &Label::key);
  std::string key =
      KeyWriter()(needs.requests, needs.surcharge, needs.gpuShare, needs.nodes, needs.hostPorts, needs.affinity,
                  needs.antiAffinity, needs.preferredPods, needs.spread, needs.claims, needs.volumes)
          .take();
  if (const auto found = needsTable().find(key); found != needsTable().end()) return found->second.lock();
  const auto entry = std::make_shared<InternedNeeds>(std::move(needs), std::move(key));
  SharedNeeds shared(entry, &entry->needs);
  needsTable().emplace(entry->key, shared);
  return shared;
}

std::string keyOf(const NodeFilter& filter) { return KeyWriter()(filter).take(); }

std::string keyOf(const PodMatcher& matcher) { return KeyWriter()(matcher).take(); }

}  // namespace muster::model
