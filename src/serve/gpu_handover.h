#pragma once

#include "control/controller.h"
#include "kube/watch.h"
#include "serve/gpu_reservations.h"
#include "serve/gpu_runtime.h"
#include "serve/writer.h"

namespace muster::serve {

// Reservation pods run `muster reserve-gpu` from the image.
struct ReservationOptions {
  std::string image;
  // This is for spec.imagePullSecrets, and may be null.
  manifest::Value pullSecrets;
  // This may be null.
  const GpuRuntime* runtime = nullptr;
};

// Before a pod that shares GPUs is bound, reserves its devices and writes the ConfigMap that names them to its
// container. The loop must not run after this object is gone.
class GpuHandover : public BindHook {
 public:
  GpuHandover(kube::Client& client, Writer& writer, const control::Controller& controller, ReservationOptions options);

  bool concerns(const control::Bind& bind) override;
  void prepare(const control::Bind& bind, Done done) override;
  void abandoned(const control::Bind& bind) override;

 private:
  using Answer = GpuReservations::Answer;

  struct Handover {
    control::Bind bind;
    Done done;
    // Null for a pod that takes whole GPUs.
    manifest::Value pod;
    // Of each device.
    double portion = 0;
  };
  using SharedHandover = std::shared_ptr<Handover>;

  void readShare(const SharedHandover& handover);
  void claim(const SharedHandover& handover);
  void deliver(const SharedHandover& handover, const Answer& answer);
  void create(const GpuReservations::NewReservation& reservation);
  void createAfter(std::vector<kube::Request> requests, const GpuReservations::NewReservation& reservation);
  void release(const std::string& reservation);
  void removeStranded(const PodIdentity& pod);
  // Continues only after a success; a failure refuses the bind.
  void ask(const SharedHandover& handover, kube::Request request, std::function<void(const kube::Response&)> next);
  void see(const manifest::Value& pod, bool deleted);
  void wake();
  void act();
  void keepReviewing();

  kube::Client& client_;
  Writer& writer_;
  const control::Controller& controller_;
  ReservationOptions options_;
  GpuReservations reservations_;
  // By the pod's UID.
  TextMap<SharedHandover> claimed_;
  // The reservations, by name, and the stranded pods, by UID, whose removal is under way.
  std::set<std::string> removing_;
  bool namespaceReady_ = false;
  bool woken_ = false;
  kube::Watch watch_;
};

}  // namespace muster::serve
