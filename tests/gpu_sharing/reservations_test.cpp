#include <gtest/gtest.h>

#include "manifest/json.h"
#include "serve/gpu_reservations.h"

namespace muster::serve {
namespace {

using manifest::Value;
using Names = std::vector<std::string>;

class Reservations : public testing::Test {
 protected:
  Reservations() { relist({}); }

  void relist(const std::vector<Value>& pods) {
    state_.beginList();
    for (const Value& pod : pods) state_.seePod(pod, false);
    state_.endList();
  }

  GpuReservations::Actions claim(const std::string& pod, const std::vector<int>& devices) {
    state_.claim({"team", pod, pod}, "n", devices, now_);
    return state_.step(now_);
  }

  GpuReservations::Actions see(const Value& pod, bool deleted = false) {
    state_.seePod(pod, deleted);
    return state_.step(now_);
  }

  static Value reported(const GpuReservations::NewReservation& reservation) {
    Value pod = GpuReservations::reservationPod(reservation, "image");
    pod.at("metadata").at("annotations").at(kDeviceAnnotation) = "GPU-" + std::to_string(reservation.device);
    return pod;
  }

  static Value bound(const GpuReservations::Answer& answer) {
    Value pod = GpuReservations::sharerPatch({}, answer);
    pod.at("metadata").at("namespace") = "team";
    pod.at("metadata").at("name") = answer.uid;
    pod.at("spec").at("nodeName") = "n";
    return pod;
  }

  // Pod "a" runs on device 0.
  void share() {
    reservation_ = reported(claim("a", {0}).create.at(0));
    sharer_ = bound(see(reservation_).answers.at(0));
    EXPECT_TRUE(see(sharer_).release.empty());
  }

  GpuReservations state_;
  Time now_ = kHour;
  Value reservation_;
  Value sharer_;
};

TEST_F(Reservations, OneServesADeviceUntilItsLastSharerEnds) {
  share();
  const auto second = claim("b", {0, 1});
  ASSERT_EQ(second.create.size(), 1U);
  EXPECT_TRUE(second.answers.empty());
  const auto answer = see(reported(second.create[0])).answers.at(0);
  EXPECT_EQ(answer.deviceIds, (Names{"GPU-0", "GPU-1"}));

  // Between the answer and the bind, the claim alone keeps both.
  EXPECT_TRUE(see(sharer_, true).release.empty());
  Value finished = bound(answer);
  EXPECT_TRUE(see(finished).release.empty());
  finished.at("status").at("phase") = "Succeeded";
  EXPECT_EQ(see(finished).release, answer.reservations);
}

TEST_F(Reservations, NothingNewStartsUntilAnIdleOneIsGone) {
  share();
  EXPECT_EQ(claim("beside", {}).answers.size(), 1U);
  state_.dropEnded("n", [](const PodIdentity& pod) { return pod.name == "a"; });
  const auto whole = claim("whole", {});
  EXPECT_EQ(whole.release.size(), 1U);
  EXPECT_TRUE(whole.answers.empty());
  EXPECT_TRUE(claim("b", {0}).create.empty());

  const auto freed = see(reservation_, true);
  EXPECT_EQ(freed.create.size(), 1U);
  EXPECT_EQ(freed.answers.at(0).uid, "whole");
  EXPECT_EQ(freed.answers.at(0).refusal, "");
}

TEST_F(Reservations, ARestartFindsThemAgainAndAVanishedOneStrandsItsSharers) {
  share();
  state_ = {};
  state_.beginList();
  EXPECT_TRUE(see(sharer_).stranded.empty());
  Value copy = sharer_;
  copy.at("metadata").at("uid") = "copy";
  relist({sharer_, reservation_, copy});
  const auto joined = claim("b", {0});
  EXPECT_TRUE(joined.create.empty() && joined.release.empty() && joined.stranded.empty());
  EXPECT_EQ(joined.answers.at(0).deviceIds, Names{"GPU-0"});

  relist({sharer_, copy});
  EXPECT_EQ(state_.step(now_).stranded, (std::vector<PodIdentity>{{"team", "a", "a"}}));
}

TEST_F(Reservations, AFailureRefusesTheClaimAndLeavesNothing) {
  const std::string silent = claim("a", {0}).create.at(0).name;
  state_.review();
  const auto late = state_.step(now_ + GpuReservations::kPatience);
  EXPECT_TRUE(late.answers.at(0).refusal.ends_with("has not reported its device"));
  EXPECT_EQ(late.release, Names{silent});
  state_.reservationMissing(silent, "not found");

  Value rejected = GpuReservations::reservationPod(claim("b", {0}).create.at(0), "image");
  rejected.at("status") = Value::object({{"phase", "Failed"}, {"message", "no free GPU"}});
  EXPECT_TRUE(see(rejected).answers.at(0).refusal.ends_with("failed: no free GPU"));
  see(rejected, true);

  state_.reservationMissing(claim("c", {0}).create.at(0).name, "forbidden");
  EXPECT_EQ(state_.step(now_).answers.at(0).refusal, "cannot make a GPU reservation: forbidden");
  EXPECT_FALSE(state_.hasReservations("n"));
}

}  // namespace
}  // namespace muster::serve
