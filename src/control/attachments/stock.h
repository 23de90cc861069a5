#pragma once

#include "control/attachments/host.h"

namespace muster::control::attachments {

// Devices as the engine is told of them: each is listed under the kinds, among those asked for, that it belongs to.
class Stock {
 public:
  struct Summary {
    bool any = false;
    // The resource that all its devices count as, if there is one, and the fewest that a node with any has.
    Symbol resource;
    int fewestOnNode = 0;
    // Every resource that one of them counts as, and the most that a node has.
    std::vector<Symbol> resources;
    int mostOnNode = 0;

    bool operator==(const Summary&) const = default;
  };
  struct Kind {
    Symbol name;
    // It may say, in the text, why a device was of no use.
    std::function<bool(model::DeviceId, std::string&)> accepts;
    std::string note;
    // Of its usable devices.
    Summary summary;
    std::map<Symbol, int> byResource;
    HashMap<Symbol, int> byNode;
    bool recount = false;
  };
  // A kind that nobody holds is forgotten in time.
  using KindHandle = std::shared_ptr<const Kind>;
  // Two stocks share the engine's ids.
  enum class Ids { Even, Odd };

  Stock(TimedEngine& engine, Ids ids) : engine_(engine), parity_(static_cast<int>(ids)) {}

  model::DeviceId add();
  void release(model::DeviceId id);
  // With no device, it is withdrawn. One that is not usable is offered as taken.
  void offer(model::DeviceId id, std::optional<model::Device> device, bool usable = true);
  void setTaken(model::DeviceId id, bool taken);

  // Null if there is none yet.
  KindHandle find(const Symbol& name) const;
  KindHandle define(const Symbol& name, decltype(Kind::accepts) accepts);
  // Returns whether any kind's summary changed.
  bool commit();

 private:
  struct Item {
    std::optional<model::Device> device;
    bool usable = true;
    bool taken = false;
  };

  Item& item(model::DeviceId id) { return items_[id / 2]; }
  void tellEngine(model::DeviceId id);
  bool enrol(model::DeviceId id, Kind& kind);
  static void count(const Item& counted, Kind& kind, int sign);
  static bool summarise(Kind& kind);
  void forgetIdleKinds();

  TimedEngine& engine_;
  int parity_;
  std::vector<Item> items_;
  std::vector<model::DeviceId> unused_;
  std::map<Symbol, std::shared_ptr<Kind>> kinds_;
  size_t kindsKept_ = 0;
  bool offered_ = false;
};

}  // namespace muster::control::attachments
