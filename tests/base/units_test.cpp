#include <gtest/gtest.h>

#include "base/quantity.h"
#include "base/time.h"

namespace muster {

TEST(Quantity, ReadsEverySuffixExactly) {
  EXPECT_EQ(parseMilliQuantity("500m"), 500);
  EXPECT_EQ(parseMilliQuantity("0.1"), 100);
  EXPECT_EQ(parseMilliQuantity(".5"), 500);
  EXPECT_EQ(parseQuantity("1.5Gi"), 1610612736);
  EXPECT_EQ(parseQuantity("129e6"), 129000000);
  EXPECT_EQ(parseQuantity("1e+3"), 1000);
  EXPECT_EQ(parseQuantity("2k"), 2000);
  EXPECT_EQ(parseQuantity("-3"), -3);
}

TEST(Quantity, RoundsUpAndCaps) {
  EXPECT_EQ(parseMilliQuantity("1n"), 1);
  EXPECT_EQ(parseQuantity("1001m"), 2);
  EXPECT_EQ(parseQuantity("1.00000000000000000000000001"), 2);
  EXPECT_EQ(parseQuantity("1E"), kMaxQuantity);
  EXPECT_EQ(parseQuantity("99999999999999999999999999Ei"), kMaxQuantity);
}

TEST(Quantity, RefusesWhatKubernetesRefuses) {
  for (const char* text : {"", "4GB", "1K", "1 Gi", "1 ", "1,5", "1.2.3", "Gi", "1e", "1gi", "1e+-3", "--1"}) {
    EXPECT_EQ(parseQuantity(text), std::nullopt) << text;
  }
}

TEST(Duration, ReadsAndWritesGoSyntax) {
  EXPECT_EQ(parseDuration("1h30m"), 90 * kMinute);
  EXPECT_EQ(parseDuration("1.5s"), 1500);
  EXPECT_EQ(parseDuration("250ms"), 250);
  EXPECT_EQ(parseDuration("-1s"), -kSecond);
  for (const char* text : {"", "5", "5 m", "m", "1h-5m", "infs", "nans"})
    EXPECT_EQ(parseDuration(text), std::nullopt) << text;
  EXPECT_EQ(formatDuration(kHour + 1500), "1h1.5s");
  EXPECT_EQ(formatDuration(0), "0s");
}

TEST(Timestamp, ReadsFractionsAndOffsets) {
  EXPECT_EQ(parseTimestamp("1970-01-01T00:01:00.25Z"), 60250);
  EXPECT_EQ(parseTimestamp("1970-01-01T02:00:00+01:00"), kHour);
  EXPECT_EQ(parseTimestamp("1970-01-01"), std::nullopt);
  EXPECT_EQ(formatTimestamp(60250), "1970-01-01T00:01:00Z");
  EXPECT_EQ(formatMicroTimestamp(60250), "1970-01-01T00:01:00.250000Z");
}

}  // namespace muster
