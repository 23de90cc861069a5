#pragma once

#include <cstdint>
#include <type_traits>

// An id converts to the index that it stands for. Nothing converts to an id, so one kind cannot pass for another.
namespace muster::model {

// The engine gives these out, and reuses them after removal. A workload is known by the id of its gang.
enum PodId : int32_t {};
enum GangId : int32_t {};
enum NodeId : int32_t {};
enum QueueId : int32_t {};
// The caller numbers these, from 0.
enum BudgetId : int32_t {};
enum DeviceId : int32_t {};

template <typename Type>
concept Id = std::is_same_v<Type, PodId> || std::is_same_v<Type, GangId> || std::is_same_v<Type, NodeId> ||
             std::is_same_v<Type, QueueId> || std::is_same_v<Type, BudgetId> || std::is_same_v<Type, DeviceId>;

template <Id Type>
constexpr Type& operator++(Type& id) {
  return id = static_cast<Type>(id + 1);
}

template <typename Type>
concept IdOrIndex = Id<Type> || std::is_same_v<Type, int>;

// This stands for no id of any kind, and for no index.
struct NoId {
  template <IdOrIndex Type>
  constexpr operator Type() const {  // NOLINT(google-explicit-constructor)
    return static_cast<Type>(-1);
  }
  template <IdOrIndex Type>
  friend constexpr bool operator==(Type id, NoId /*none*/) {
    return id == -1;
  }
};
inline constexpr NoId kNone;

}  // namespace muster::model
