#include "serve/gpu_handover.h"

#include <cmath>

#include "base/assets.h"
#include "base/error.h"
#include "base/log.h"
#include "base/strings.h"
#include "base/text.h"
#include "dialect/core/gpu_share.h"
#include "dialect/core/node.h"
#include "manifest/reader.h"
#include "serve/webhook/gpu_admission.h"

namespace muster::serve {
namespace {

using dialect::kai::kReservationNamespace;
using manifest::Value;

constexpr Duration kReservationReviewInterval = 5 * kSecond;
// Of BindRequest, which only KAI itself installs.
constexpr std::string_view kKaiBinderApi = "scheduling.run.ai/v1alpha2";

std::vector<kube::Request> reservationNamespaceSetup() {
  std::vector<kube::Request> requests;
  manifest::forEachObject(asset("deploy/chart/templates/gpu-reservation.yaml"), [&](const Value& object) {
    const std::string plural = lowerCase(object["kind"].text()) + "s";
    const Value& metadata = object["metadata"];
    const kube::Resource resource{std::string(object["apiVersion"].text()), "", plural,
                                  !metadata["namespace"].isNull()};
    requests.push_back(
        kube::Request::apply(resource.path(metadata["namespace"].text(), metadata["name"].text()), object));
  });
  return requests;
}

// Ends at the first failure, or with the last reply.
void sendInOrder(kube::Client& client, std::vector<kube::Request> requests, const kube::Client::Callback& done) {
  kube::Request first = std::move(requests.front());
  requests.erase(requests.begin());
  const auto next = [&client, rest = std::move(requests), done](const kube::Response& response) {
    response.ok() && !rest.empty() ? sendInOrder(client, rest, done) : done(response);
  };
  client.send(std::move(first), next, kube::Priority::High);
}

Value deviceConfigMap(const Value& pod, const std::vector<std::string>& deviceIds, double portion) {
  const Value& metadata = pod["metadata"];
  Value configMap = Value::object({{"apiVersion", "v1"}, {"kind", "ConfigMap"}});
  configMap.at("metadata").at("name") = metadata["annotations"][kGpuConfigMapAnnotation];
  configMap.at("metadata")
      .at("ownerReferences")
      .push(
          Value::object({{"apiVersion", "v1"}, {"kind", "Pod"}, {"name", metadata["name"]}, {"uid", metadata["uid"]}}));
  const std::string devices = joined(deviceIds, ",");
  for (const std::string_view variable : kGpuVariables) {
    configMap.at("data").at(variable) = variable == kGpuVariables.front() ? devices : fmt::format("{}", portion);
  }
  return configMap;
}

Value withOptions(Value pod, const ReservationOptions& options) {
  if (!options.pullSecrets.isNull()) pod.at("spec").at("imagePullSecrets") = options.pullSecrets;
  if (options.runtime != nullptr && !options.runtime->className().empty())
    pod.at("spec").at("runtimeClassName") = options.runtime->className();
  return pod;
}

}  // namespace

GpuHandover::GpuHandover(kube::Client& client, Writer& writer, const control::Controller& controller,
                         ReservationOptions options)
    : client_(client),
      writer_(writer),
      controller_(controller),
      options_(std::move(options)),
      watch_(client, {.resource = kube::resources::pods(), .labelSelector = std::string(kGpuShareLabel)},
             {.onListStart = [this] { reservations_.beginList(); },
              .onListEnd =
                  [this] {
                    reservations_.endList();
                    wake();
                  },
              .onChanged = [this](const Value& pod) { see(pod, false); },
              .onDeleted = [this](const Value& pod) { see(pod, true); }}) {
  keepReviewing();
}

bool GpuHandover::concerns(const control::Bind& bind) {
  if (!bind.gpus.empty()) return true;
  if (watch_.synced() && !reservations_.hasReservations(bind.node.view())) return false;
  const dialect::Pod* pod = controller_.findPod(bind.pod.namespaceName, bind.pod.name);
  return pod != nullptr && model::amountOf(pod->spec->needs->requests, model::kGpu) > 0;
}

void GpuHandover::prepare(const control::Bind& bind, Done done) {
  const auto handover = std::make_shared<Handover>(Handover{bind, std::move(done)});
  bind.gpus.empty() ? claim(handover) : readShare(handover);
}

void GpuHandover::abandoned(const control::Bind& bind) {
  // A claim that still awaits its answer belongs to another attempt.
  if (claimed_.contains(bind.pod.uid)) return;
  reservations_.withdraw(bind.pod.uid, bind.node.str());
  wake();
}

void GpuHandover::ask(const SharedHandover& handover, kube::Request request,
                      std::function<void(const kube::Response&)> next) {
  const auto onResponse = [handover, next = std::move(next)](const kube::Response& response) {
    response.ok() ? next(response) : handover->done("cannot hand over the shared GPU: " + response.message);
  };
  client_.send(std::move(request), onResponse, kube::Priority::High);
}

void GpuHandover::readShare(const SharedHandover& handover) {
  const control::ObjectRef& pod = handover->bind.pod;
  const dialect::Pod* known = controller_.findPod(pod.namespaceName, pod.name);
  if (known == nullptr) return handover->done("the pod is gone");
  const model::GpuShare share = known->spec->needs->gpuShare;
  handover->portion = static_cast<double>(share.thousandths) / model::kWholeDevice;

  const auto onNode = [this, handover, share](const kube::Response& response) {
    const auto whole = static_cast<double>(dialect::decodeNode(response.value()).gpuMemoryMib);
    if (whole <= 0) return handover->done("the node has no label nvidia.com/gpu.memory");
    handover->portion = std::ceil(static_cast<double>(share.memoryMib) * 100 / whole) / 100;
    claim(handover);
  };
  const auto onPod = [this, handover, share, onNode](const kube::Response& response) {
    handover->pod = response.value();
    if (handover->pod["metadata"]["annotations"][kGpuConfigMapAnnotation].text().empty()) {
      return handover->done(
          "a share set by annotation gpu-fraction or gpu-memory needs muster's webhook, which did not see this pod: "
          "run serve with --webhook-port, and create the pod again");
    }
    if (share.memoryMib == 0) return claim(handover);
    ask(handover, kube::Request::get(kube::resources::nodes().path({}, handover->bind.node.view())), onNode);
  };
  ask(handover, kube::Request::get(kube::resources::pods().path(pod.namespaceName.view(), pod.name)), onPod);
}

void GpuHandover::claim(const SharedHandover& handover) {
  const control::Bind& bind = handover->bind;
  if (claimed_.contains(bind.pod.uid)) return handover->done("an earlier hand-over of its GPU is still under way");
  reservations_.dropEnded(bind.node.str(), [this](const PodIdentity& sharer) {
    const dialect::Pod* pod = controller_.findPod(sharer.space, sharer.name);
    return pod == nullptr || pod->uid != sharer.uid || pod->finished();
  });
  reservations_.claim({bind.pod.namespaceName.str(), bind.pod.name, bind.pod.uid}, bind.node.str(), bind.gpus,
                      wallClock());
  claimed_[bind.pod.uid] = handover;
  wake();
}

void GpuHandover::deliver(const SharedHandover& handover, const Answer& answer) {
  if (!answer.refusal.empty() || handover->pod.isNull()) return handover->done(answer.refusal);
  const std::string space = handover->bind.pod.namespaceName.str();
  Value configMap = deviceConfigMap(handover->pod, answer.deviceIds, handover->portion);
  const std::string name(configMap["metadata"]["name"].text());
  const std::string path = kube::resources::configMaps().path(space, name);

  const auto onKaiGroup = [this, handover, space, answer](const kube::Response& response) {
    ask(handover,
        kube::Request::patch(kube::resources::pods().path(space, handover->bind.pod.name),
                             GpuReservations::sharerPatch(handover->pod, answer, !response.notFound())),
        [handover](const kube::Response& /*patched*/) { handover->done(""); });
  };
  const auto labelPod = [this, onKaiGroup](const kube::Response& /*stored*/) {
    client_.send(kube::Request::get(kube::discoveryPath(kKaiBinderApi)), onKaiGroup, kube::Priority::High);
  };
  // The pod's author can edit the annotation, so only a ConfigMap left by an earlier attempt is replaced.
  const auto replace = [=, this](const kube::Response& existing) mutable {
    const Value metadata = existing.value()["metadata"];
    if (metadata["ownerReferences"] != configMap["metadata"]["ownerReferences"]) {
      return handover->done(
          fmt::format("annotation {} names ConfigMap {}, which is not this pod's", kGpuConfigMapAnnotation, name));
    }
    configMap.at("metadata").at("resourceVersion") = metadata["resourceVersion"];
    ask(handover, kube::Request::put(path, configMap), labelPod);
  };
  const auto onCreated = [=, this](const kube::Response& response) {
    if (response.conflict()) return ask(handover, kube::Request::get(path), replace);
    response.ok() ? labelPod(response) : handover->done("cannot hand over the shared GPU: " + response.message);
  };
  client_.send(kube::Request::post(kube::resources::configMaps().path(space), configMap), onCreated,
               kube::Priority::High);
}

void GpuHandover::create(const GpuReservations::NewReservation& reservation) {
  if (namespaceReady_) return createAfter({}, reservation);
  // An installation has made the namespace already, and gives serve no right to.
  const kube::Resource bindings{"rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings"};
  const auto onBinding = [this, reservation](const kube::Response& response) {
    createAfter(response.ok() ? std::vector<kube::Request>() : reservationNamespaceSetup(), reservation);
  };
  client_.send(kube::Request::get(bindings.path(kReservationNamespace, dialect::kai::kReservationApp)), onBinding,
               kube::Priority::High);
}

void GpuHandover::createAfter(std::vector<kube::Request> requests, const GpuReservations::NewReservation& reservation) {
  requests.push_back(
      kube::Request::post(kube::resources::pods().path(kReservationNamespace),
                          withOptions(GpuReservations::reservationPod(reservation, options_.image), options_)));
  sendInOrder(client_, std::move(requests), [this, name = reservation.name](const kube::Response& response) {
    namespaceReady_ = response.ok();
    // If it was made after all, the watch shows it, and it goes as any idle one does.
    if (!response.ok()) reservations_.reservationMissing(name, response.message);
    wake();
  });
}

void GpuHandover::release(const std::string& reservation) {
  if (!removing_.insert(reservation).second) return;
  const control::ObjectRef ref{&control::kindFor(control::Role::Pod), kReservationNamespace, reservation};
  writer_.send(control::Delete{ref}, [this, reservation](control::WriteOutcome outcome, const std::string& detail) {
    removing_.erase(reservation);
    if (outcome != control::WriteOutcome::Obsolete) return;
    reservations_.reservationMissing(reservation, detail);
    wake();
  });
}

// After a refusal, a review asks again.
void GpuHandover::removeStranded(const PodIdentity& pod) {
  if (!removing_.insert(pod.uid).second) return;
  control::Evict evict{.pod = {&control::kindFor(control::Role::Pod), pod.space, pod.name, pod.uid},
                       .message = "the reservation of its shared GPU is gone",
                       .uncounted = true,
                       .force = true};
  writer_.send(std::move(evict), [this, uid = pod.uid](control::WriteOutcome /*outcome*/,
                                                       const std::string& /*detail*/) { removing_.erase(uid); });
}

void GpuHandover::see(const Value& pod, bool deleted) {
  reservations_.seePod(pod, deleted);
  wake();
}

void GpuHandover::wake() {
  if (!std::exchange(woken_, true)) client_.loop().after(0, [this] { act(); });
}

void GpuHandover::act() {
  woken_ = false;
  const GpuReservations::Actions actions = reservations_.step(wallClock());
  for (const auto& reservation : actions.create) create(reservation);
  for (const std::string& name : actions.release) release(name);
  for (const PodIdentity& pod : actions.stranded) removeStranded(pod);
  for (const Answer& answer : actions.answers) {
    const auto found = claimed_.find(answer.uid);
    if (found == claimed_.end()) continue;
    const SharedHandover handover = found->second;
    claimed_.erase(found);
    deliver(handover, answer);
  }
}

void GpuHandover::keepReviewing() {
  reservations_.review();
  wake();
  client_.loop().after(kReservationReviewInterval, [this] { keepReviewing(); });
}

}  // namespace muster::serve
