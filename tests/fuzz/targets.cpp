#include "targets.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "base/error.h"
#include "base/quantity.h"
#include "base/time.h"
#include "dialect/cel/expression.h"
#include "dialect/core/constraints.h"
#include "dialect/core/fields.h"
#include "dialect/core/node.h"
#include "dialect/core/selector_text.h"
#include "dialect/dra/devices.h"
#include "fleet/views.h"
#include "kube/page.h"
#include "manifest/csv.h"
#include "manifest/json.h"
#include "manifest/protobuf.h"
#include "manifest/reader.h"
#include "manifest/yaml.h"

namespace muster::test {
namespace {

using manifest::Value;

void require(bool holds, const char* property) {
  if (!holds) throw std::logic_error(property);
}

// For a second reader of the same bytes, which may be the stricter.
template <typename Read>
bool accepts(const Read& read) {
  try {
    read();
    return true;
  } catch (const Error&) {
    return false;
  }
}

void fuzzProtobuf(std::string_view input) {
  accepts([&] { fleet::viewNode(kube::withoutEnvelope(input)); });
  accepts([&] { fleet::outlineOf(fleet::viewPod(kube::withoutEnvelope(input)).spec); });
  const Value object = manifest::decodeProtobuf(input);
  if (object["kind"].text() == "Node") dialect::decodeNode(object);
  if (object["kind"].text() != "Pod" || accepts([&] { dialect::decodePod(object); })) return;
  require(accepts([&] { dialect::salvagePod(object, "invalid"); }), "a refused pod can be salvaged");
}

void fuzzQuantity(std::string_view input) {
  if (const auto duration = parseDuration(input)) {
    require(parseDuration(formatDuration(*duration)) == duration, "a duration reads back");
    return;
  }
  if (const auto time = parseTimestamp(input)) {
    require(*time < 0 || !parseTimestamp(formatTimestamp(*time)) || parseTimestamp(formatMicroTimestamp(*time)) == time,
            "a time reads back");
    return;
  }
  const auto whole = parseQuantity(input);
  const auto thousandths = parseMilliQuantity(input);
  require(whole.has_value() == thousandths.has_value(), "both scales take the same texts");
  if (!whole) refuse("not a quantity");

  // The C library is the second opinion.
  const std::string text(input);
  char* suffix = nullptr;
  long double exact = std::abs(std::strtold(text.c_str(), &suffix));
  if (const size_t step = std::string_view("num kMGTPE").find(*suffix); *suffix != 'K' && suffix[0] != 0) {
    require(step != std::string_view::npos, "the suffix is known");
    exact *= std::pow(suffix[1] == 'i' ? 1024.0L : 1000.0L, static_cast<int>(step) - 3);
  } else if (*suffix == 'K') {
    exact *= 1024;
  }
  for (const auto& [read, scale] : {std::pair(*whole, 1), std::pair(*thousandths, 1000)}) {
    const long double wanted = std::min<long double>(exact * scale, kMaxQuantity);
    const long double excess = static_cast<long double>(std::abs(read)) - wanted;
    require(excess >= -wanted * 1e-17L && excess <= 1 + wanted * 1e-17L, "a quantity is rounded up by less than one");
  }
}

// A selector as a flag takes it, or a pod spec beside the `labels` that its selectors are tried on.
void fuzzSelector(std::string_view input) {
  if (accepts([&] { dialect::decodeRequirements(dialect::parseSelectorText(input)); })) return;
  const Value spec = manifest::parseYaml(input);
  const model::Labels labels = dialect::decodeLabels(spec["labels"]);
  model::Needs needs;
  dialect::decodeConstraints(spec, "default", labels, needs);
  model::Selector all = dialect::decodeLabelSelector(spec["selector"]);
  for (const model::NodeTerm& term : needs.nodes.required.value_or(std::vector<model::NodeTerm>())) {
    all.insert(all.end(), term.labels.begin(), term.labels.end());
  }
  for (const model::PodTerm& term : needs.affinity)
    all.insert(all.end(), term.pods.labels.begin(), term.pods.labels.end());
  using enum model::Requirement::Operator;
  for (model::Requirement requirement : all) {
    const bool held = model::matches({requirement}, labels);
    if (requirement.op != In && requirement.op != Exists) continue;
    requirement.op = requirement.op == In ? NotIn : DoesNotExist;
    require(model::matches({requirement}, labels) != held, "a requirement or its opposite holds");
  }
}

void fuzzCel(std::string_view input) {
  static const dialect::dra::Slice kSlice = dialect::dra::decodeSlice(manifest::parseYaml(R"(
spec:
  driver: d
  nodeName: a
  pool: {name: a}
  devices:
    - name: a
      attributes: {model: {string: H100}, index: {int: 3}, up: {bool: true}, driver: {version: 1.2.3-rc.1}}
      capacity: {memory: {value: 80Gi}}
)"));
  const auto verdictOn = [](const std::string& expression) {
    return dialect::dra::DeviceSelector({expression}).matches(kSlice, kSlice.devices[0]);
  };
  const bool verdict = verdictOn(std::string(input));
  // The longer text may pass a limit.
  accepts([&] { require(verdictOn(fmt::format("!({}\n)", input)) != verdict, "negation turns the verdict"); });
}

// Any file that -f takes.
void fuzzYaml(std::string_view input) {
  const auto readsBack = [](const Value& value) {
    Value again;
    require(accepts([&] { again = manifest::parseYaml(manifest::toYaml(value)); }) && again == value,
            "YAML reads back");
    require(accepts([&] { again = manifest::parseJson(manifest::toJson(value)); }) && again == value,
            "JSON reads back");
  };
  accepts([&] { manifest::forEachCsvRow(input, [](std::span<const std::string>, int) {}); });
  require(manifest::leastObjectsOfKind(input, "Node") <= input.size() / 10, "each counted object has its kind");
  if (!accepts([&] { manifest::forEachObject(input, readsBack); })) readsBack(manifest::parseYaml(input));
}

// Frames, as if the bytes came so many at a time.
std::vector<std::string> framesOf(std::string_view input, size_t step) {
  std::vector<std::string> frames;
  std::string received;
  for (size_t at = 0; at < input.size(); at += step) {
    received += input.substr(at, step);
    std::string_view rest = received;
    while (const auto frame = kube::takeFrame(rest)) frames.emplace_back(frame->object);
    received.erase(0, received.size() - rest.size());
  }
  return frames;
}

// A page of a list in either encoding, or a stream of events.
void fuzzWatch(std::string_view input) {
  accepts([&] { kube::splitPage(input, kube::resourceVersionOf); });
  if (accepts([&] { kube::readPage(input, [](const Value&) {}); })) return;
  const std::vector<std::string> frames = framesOf(input, input.size());
  require(framesOf(input, 1 + input.size() % 13) == frames, "frames do not depend on how the bytes arrive");
  if (frames.empty()) refuse("no frame");
  for (const std::string& object : frames) {
    kube::resourceVersionOf(kube::withoutEnvelope(object));
    manifest::decodeProtobuf(object);
  }
}

constexpr FuzzTarget kTargets[] = {{"cel", fuzzCel},           {"protobuf", fuzzProtobuf}, {"quantity", fuzzQuantity},
                                   {"selector", fuzzSelector}, {"watch", fuzzWatch},       {"yaml", fuzzYaml}};

}  // namespace

std::span<const FuzzTarget> fuzzTargets() { return kTargets; }

}  // namespace muster::test

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer calls this.
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  using namespace muster::test;
  static const FuzzTarget* const kChosen = [] {
    const char* name = std::getenv("MUSTER_FUZZ_TARGET");
    const auto* found = std::ranges::find(kTargets, std::string_view(name != nullptr ? name : ""), &FuzzTarget::name);
    require(found != std::end(kTargets), "MUSTER_FUZZ_TARGET names a target");
    return found;
  }();
  accepts([&] { kChosen->run({bytes, size}); });
  return 0;
}
