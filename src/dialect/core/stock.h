#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/hash_map.h"
#include "model/needs.h"

namespace muster::dialect {

// Keeps the model's devices. Each is listed under the kinds, among those asked for, that it belongs to.
class Stock {
 public:
  struct Summary {
    bool any = false;
    // All its devices count as this resource, if there is one, and a node with any has at least this many.
    Symbol resource;
    int fewestOnNode = 0;
    // Each of its devices is charged as one of these resources, and no node has more than this many.
    std::vector<Symbol> resources;
    int mostOnNode = 0;

    bool operator==(const Summary&) const = default;
  };
  struct DeviceKind {
    Symbol name;
    // The test may say, in the text, why a device was of no use.
    std::function<bool(model::DeviceId, std::string&)> accepts;
    std::string note;
    // These count only its usable devices.
    Summary summary;
    std::map<Symbol, int> byResource;
    std::map<Symbol, int> byCharge;
    HashMap<Symbol, int> byNode;
    bool recount = false;
  };
  // A kind that nobody holds is forgotten in time.
  using KindHandle = std::shared_ptr<const DeviceKind>;
  // Two stocks share the model's ids.
  enum class Ids { Even, Odd };
  // This hears of each change to a device. Null withdraws it.
  using Listener = std::function<void(model::DeviceId, const model::Device*)>;

  Stock(Listener listener, Ids ids) : listener_(std::move(listener)), parity_(static_cast<int>(ids)) {}

  model::DeviceId add();
  void release(model::DeviceId id);
  // With no device, it is withdrawn. One that is not usable is offered as taken.
  void offer(model::DeviceId id, std::optional<model::Device> device, bool usable = true);
  void setTaken(model::DeviceId id, bool taken, std::vector<model::Portion> portions = {});

  // Returns null if there is none yet.
  KindHandle find(const Symbol& name) const;
  KindHandle define(const Symbol& name, decltype(DeviceKind::accepts) accepts);
  // Returns whether any kind's summary changed.
  bool commit();

 private:
  struct StockItem {
    std::optional<model::Device> device;
    bool usable = true;
    bool taken = false;
    std::vector<model::Portion> takenPortions;
  };

  StockItem& item(model::DeviceId id) { return items_[id / 2]; }
  void announce(model::DeviceId id);
  bool enrol(model::DeviceId id, DeviceKind& kind);
  static void count(const StockItem& counted, DeviceKind& kind, int sign);
  static bool summarise(DeviceKind& kind);
  void forgetIdleKinds();

  Listener listener_;
  int parity_;
  std::vector<StockItem> items_;
  std::vector<model::DeviceId> unused_;
  std::map<Symbol, std::shared_ptr<DeviceKind>> kinds_;
  size_t kindsKept_ = 0;
  bool offered_ = false;
};

}  // namespace muster::dialect
