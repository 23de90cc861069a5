#include "serve/gpu_reservations.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "dialect/core/gpu_share.h"
#include "model/resources.h"

namespace muster::serve {
namespace {

using manifest::Value;

// On a reservation: the engine's number for its device.
constexpr std::string_view kDeviceNumberAnnotation = "muster.dev/reserves-device";
// On a sharer: its own UID, then its reservations. The UID keeps a copy of the pod from inheriting them.
constexpr std::string_view kReservationsAnnotation = "muster.dev/gpu-reservations";
constexpr Duration kRepeatDeleteAfter = 10 * kSecond;

std::vector<std::string> reservationsOf(const Value& metadata) {
  const std::vector<std::string_view> words = split(metadata["annotations"][kReservationsAnnotation].text(), ',');
  if (words.front() != metadata["uid"].text()) return {};
  return {words.begin() + 1, words.end()};
}

bool podIsOver(const Value& pod) {
  const std::string_view phase = pod["status"]["phase"].text();
  return phase == "Succeeded" || phase == "Failed";
}

bool deleteIsDue(Time& lastAsked, Time now) {
  if (lastAsked != kNever && now - lastAsked < kRepeatDeleteAfter) return false;
  lastAsked = now;
  return true;
}

}  // namespace

bool GpuReservations::Node::holds(const std::string& reservation) const {
  const auto found = reservations.find(reservation);
  return found != reservations.end() && found->second.failure.empty();
}

std::set<std::string> GpuReservations::Node::inUse() const {
  std::set<std::string> names;
  for (const auto& [uid, sharer] : sharers) names.insert(sharer.reservations.begin(), sharer.reservations.end());
  for (const auto& [uid, claim] : claims) names.insert(claim.reservations.begin(), claim.reservations.end());
  return names;
}

void GpuReservations::Node::attach(Claim& claim) const {
  for (size_t index = 0; index < claim.devices.size(); ++index) {
    for (const auto& [name, reservation] : reservations) {
      const bool open = reservation.failure.empty() && reservation.releasedAt == kNever && !reservation.terminating;
      if (open && reservation.device == claim.devices[index] && claim.reservations[index].empty()) {
        claim.reservations[index] = name;
      }
    }
  }
}

GpuReservations::Node& GpuReservations::touch(const std::string& node) {
  changed_.insert(node);
  return nodes_[node];
}

void GpuReservations::beginList() {
  ++list_;
  listing_ = true;
}

void GpuReservations::endList() {
  listing_ = false;
  const auto unlisted = [&](const auto& entry) { return entry.second.list != 0 && entry.second.list != list_; };
  for (auto& [name, node] : nodes_) {
    std::erase_if(node.reservations, unlisted);
    std::erase_if(node.sharers, unlisted);
  }
  review();
}

void GpuReservations::review() {
  for (const auto& [name, node] : nodes_) changed_.insert(name);
}

void GpuReservations::seeReservation(const Value& pod, bool deleted) {
  const Value& metadata = pod["metadata"];
  Node& node = touch(std::string(pod["spec"]["nodeName"].text()));
  const std::string name(metadata["name"].text());
  if (deleted) {
    node.reservations.erase(name);
    return;
  }
  Reservation& reservation = node.reservations[name];
  const std::string_view number = metadata["annotations"][kDeviceNumberAnnotation].text();
  reservation.device = -1;
  std::from_chars(number.begin(), number.end(), reservation.device);
  reservation.deviceId = metadata["annotations"][kDeviceAnnotation].text();
  reservation.terminating = !metadata["deletionTimestamp"].isNull();
  reservation.list = list_;
  if (podIsOver(pod)) reservation.failure = pod["status"]["message"].text("it ended");
}

void GpuReservations::seePod(const Value& pod, bool deleted) {
  const Value& metadata = pod["metadata"];
  const std::string nodeName(pod["spec"]["nodeName"].text());
  const std::string uid(metadata["uid"].text());
  if (nodeName.empty()) return;
  if (metadata["namespace"].text() == dialect::kai::kReservationNamespace) return seeReservation(pod, deleted);
  Node& node = touch(nodeName);
  if (const auto claim = node.claims.find(uid); claim != node.claims.end() && claim->second.granted) {
    node.claims.erase(claim);
  }
  if (deleted || podIsOver(pod)) {
    node.sharers.erase(uid);
    return;
  }
  Sharer& sharer = node.sharers[uid];
  sharer.pod = {std::string(metadata["namespace"].text()), std::string(metadata["name"].text()), uid};
  sharer.reservations = reservationsOf(metadata);
  sharer.terminating = !metadata["deletionTimestamp"].isNull();
  sharer.list = list_;
}

void GpuReservations::claim(const PodIdentity& pod, const std::string& node, const std::vector<int>& devices,
                            Time now) {
  touch(node).claims[pod.uid] = {pod, devices, now + kPatience, std::vector<std::string>(devices.size())};
}

void GpuReservations::withdraw(const std::string& uid, const std::string& node) { touch(node).claims.erase(uid); }

void GpuReservations::dropEnded(const std::string& node, const std::function<bool(const PodIdentity&)>& hasEnded) {
  Node& state = touch(node);
  std::erase_if(state.sharers, [&](const auto& entry) { return hasEnded(entry.second.pod); });
  std::erase_if(state.claims, [&](const auto& entry) { return entry.second.granted && hasEnded(entry.second.pod); });
}

void GpuReservations::reservationMissing(const std::string& name, const std::string& why) {
  for (auto& [nodeName, node] : nodes_) {
    const auto found = node.reservations.find(name);
    // Of one that it has shown, only the watch has the last word.
    if (found == node.reservations.end() || found->second.list != 0) continue;
    node.reservations.erase(found);
    changed_.insert(nodeName);
    for (auto& [uid, claim] : node.claims) {
      if (std::ranges::count(claim.reservations, name) > 0) claim.refusal = "cannot make a GPU reservation: " + why;
    }
  }
}

// Returns whether a reservation that takes no new sharers still holds a device.
bool GpuReservations::releaseIdle(Node& node, Time now, Actions& actions) {
  const std::set<std::string> used = node.inUse();
  bool releasing = false;
  for (auto& [name, reservation] : node.reservations) {
    const bool wanted = used.contains(name) && reservation.failure.empty();
    if (!wanted && !reservation.terminating && deleteIsDue(reservation.releasedAt, now)) {
      actions.release.push_back(name);
    }
    releasing |= reservation.failure.empty() && (!wanted || reservation.terminating);
  }
  return releasing;
}

void GpuReservations::reserve(const std::string& nodeName, Node& node, Claim& claim, Time now, Actions& actions) {
  node.attach(claim);
  for (size_t index = 0; index < claim.devices.size(); ++index) {
    if (!claim.reservations[index].empty()) continue;
    // Never reused, so that a pod cannot mistake a later reservation for its own.
    const std::string name = fmt::format("gpu-reservation-{:x}-{}", now, ++made_);
    node.reservations[name].device = claim.devices[index];
    claim.reservations[index] = name;
    actions.create.push_back({name, nodeName, claim.devices[index]});
  }
}

std::optional<GpuReservations::Answer> GpuReservations::answerFor(const Node& node, const Claim& claim, bool releasing,
                                                                  Time now) {
  if (!claim.refusal.empty()) return Answer{claim.pod.uid, claim.refusal};
  const std::string goingSlowly = "a GPU reservation that is being released is still on the node";
  std::string waitsFor = claim.devices.empty() && releasing ? goingSlowly : "";
  Answer answer{.uid = claim.pod.uid, .reservations = claim.reservations};
  for (const std::string& name : claim.reservations) {
    if (name.empty()) {
      waitsFor = goingSlowly;
      continue;
    }
    const std::string subject = fmt::format("GPU reservation {}/{}", dialect::kai::kReservationNamespace, name);
    const auto found = node.reservations.find(name);
    if (found == node.reservations.end() || found->second.terminating) {
      return Answer{claim.pod.uid, subject + " was deleted"};
    }
    if (!found->second.failure.empty()) return Answer{claim.pod.uid, subject + " failed: " + found->second.failure};
    if (found->second.deviceId.empty()) waitsFor = subject + " has not reported its device";
    answer.deviceIds.push_back(found->second.deviceId);
  }
  if (waitsFor.empty()) return answer;
  if (now < claim.deadline) return std::nullopt;
  return Answer{claim.pod.uid, fmt::format("after {}, {}", formatDuration(kPatience), waitsFor)};
}

void GpuReservations::stepNode(const std::string& name, Node& node, Time now, Actions& actions) {
  for (auto& [uid, sharer] : node.sharers) {
    const bool held = std::ranges::all_of(sharer.reservations, [&](const auto& one) { return node.holds(one); });
    if (!held && !sharer.terminating && deleteIsDue(sharer.strandedAt, now)) actions.stranded.push_back(sharer.pod);
  }
  for (auto& [uid, claim] : node.claims) node.attach(claim);
  // The kubelet rejects a pod for which it has no free GPU, so nothing new starts until the idle ones are gone.
  const bool releasing = releaseIdle(node, now, actions);
  std::vector<std::string> finished;
  for (auto& [uid, claim] : node.claims) {
    if (claim.granted) continue;
    if (!releasing && claim.refusal.empty()) reserve(name, node, claim, now, actions);
    auto answer = answerFor(node, claim, releasing, now);
    if (!answer) continue;
    claim.granted = answer->refusal.empty();
    if (!claim.granted || claim.devices.empty()) finished.push_back(uid);
    actions.answers.push_back(std::move(*answer));
  }
  for (const std::string& uid : finished) node.claims.erase(uid);
  if (!finished.empty()) releaseIdle(node, now, actions);
}

GpuReservations::Actions GpuReservations::step(Time now) {
  Actions actions;
  if (listing_) return actions;
  for (const std::string& name : std::exchange(changed_, {})) {
    Node& node = nodes_[name];
    stepNode(name, node, now, actions);
    if (node.reservations.empty() && node.sharers.empty() && node.claims.empty()) nodes_.erase(name);
  }
  return actions;
}

Value GpuReservations::reservationPod(const NewReservation& reservation, const std::string& image) {
  Value pod = Value::object({{"apiVersion", "v1"}, {"kind", "Pod"}});
  Value& metadata = pod.at("metadata");
  metadata.at("name") = reservation.name;
  metadata.at("namespace") = dialect::kai::kReservationNamespace;
  metadata.at("labels").at("app") = dialect::kai::kReservationApp;
  metadata.at("labels").at(kGpuShareLabel) = "reservation";
  metadata.at("annotations").at(kDeviceNumberAnnotation) = std::to_string(reservation.device);

  Value container =
      Value::object({{"name", "reserve"}, {"image", image}, {"args", Value::array({"reserve-gpu", reservation.name})}});
  container.at("resources").at("limits").at(model::kGpu) = "1";
  pod.at("spec") = Value::object({{"nodeName", reservation.node},
                                  {"serviceAccountName", dialect::kai::kReservationApp},
                                  {"terminationGracePeriodSeconds", 5},
                                  {"tolerations", Value::array({Value::object({{"operator", "Exists"}})})},
                                  {"containers", Value::array({container})}});
  return pod;
}

Value GpuReservations::sharerPatch(const Value& pod, const Answer& answer, bool besideKai) {
  Value metadata = Value::object({{"uid", answer.uid}});
  Value& labels = metadata.at("labels");
  // An earlier attempt may have chosen other devices.
  for (const manifest::Member& label : pod["metadata"]["labels"].members()) {
    if (label.key.starts_with(kKaiGpuGroupLabel) || label.key.starts_with(kOwnGpuGroupLabel))
      labels.at(label.key) = Value();
  }
  labels.at(kGpuShareLabel) = "sharer";
  std::string record = answer.uid;
  for (const std::string& name : answer.reservations) {
    record += "," + name;
    std::string key(besideKai ? kOwnGpuGroupLabel : kKaiGpuGroupLabel);
    // A key may have only one slash.
    if (answer.reservations.size() > 1) key += (besideKai ? "." : "/") + name;
    labels.at(key) = name;
  }
  metadata.at("annotations").at(kReservationsAnnotation) = record;
  return Value::object({{"metadata", metadata}});
}

}  // namespace muster::serve
