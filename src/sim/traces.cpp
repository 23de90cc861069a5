#include "sim/traces.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <random>
#include <ranges>

#include "base/error.h"
#include "base/limits.h"
#include "base/quantity.h"
#include "manifest/csv.h"
#include "sim/node_groups.h"

namespace muster::sim {
namespace {

constexpr std::string_view kGpuModelLabel = "nvidia.com/gpu.product";
constexpr int64_t kMebibyte = 1 << 20;
constexpr int64_t kLargestCell = 1'000'000'000;
constexpr int64_t kMostTraceGpus = 1'000'000;

enum class TraceKind { None, Nodes, Pods, Jobs };

// "CPU milli" and "cpu-milli" are cpu_milli.
std::string columnName(std::string_view cell) {
  std::string name;
  for (const unsigned char letter : cell) {
    if (std::isalnum(letter) != 0) name += static_cast<char>(std::tolower(letter));
  }
  return name;
}

std::vector<std::string> columnNames(std::span<const std::string> cells) {
  std::vector<std::string> names;
  for (const std::string& cell : cells) names.push_back(columnName(cell));
  return names;
}

TraceKind traceKindOf(const std::vector<std::string>& columns) {
  const auto has = [&](std::initializer_list<std::string_view> wanted) {
    return std::ranges::all_of(wanted, [&](auto name) { return std::ranges::count(columns, columnName(name)) == 1; });
  };
  if (has({"sn", "cpu_milli", "memory_mib", "gpu"})) return TraceKind::Nodes;
  if (has({"name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli"})) return TraceKind::Pods;
  return has({"job_id", "submission_time", "duration", "num_gpu"}) ? TraceKind::Jobs : TraceKind::None;
}

std::vector<std::string_view> splitAt(std::string_view text, char mark) {
  std::vector<std::string_view> parts;
  for (const auto range : std::views::split(text, mark)) {
    std::string_view part(range.begin(), range.end());
    while (part.starts_with(' ')) part.remove_prefix(1);
    while (part.ends_with(' ')) part.remove_suffix(1);
    if (!part.empty()) parts.push_back(part);
  }
  return parts;
}

int64_t gpuDemand(const PodPlan& plan) {
  const model::Needs& needs = *plan.pod.spec->needs;
  return model::amountOf(needs.requests, model::kGpu) * model::kWholeDevice +
         needs.gpuShare.devices * needs.gpuShare.thousandths;
}

std::shared_ptr<const dialect::PodSpec> traceSpec(model::Needs needs, bool neverEnds) {
  std::erase_if(needs.requests, [](const model::Amount& amount) { return amount.value == 0; });
  return std::make_shared<dialect::PodSpec>(dialect::PodSpec{
      .needs = model::intern(std::move(needs)), .schedulerName = "muster", .restartsAlways = neverEnds});
}

// Before the rows take their time and memory.
void refuseTooManyRows(std::string_view text, std::string_view heading, int headerLine, bool ofNodes) {
  const size_t most = ofNodes ? kMaxNodes : kMaxPods;
  if (text.size() > most && manifest::leastCsvRows(text, heading) > most + headerLine - 1) {
    refuseAt(headerLine, "more than {} {}", most, ofNodes ? "nodes" : "pods");
  }
}

}  // namespace

class Traces::Row {
 public:
  Row(const std::vector<std::string>& columns, std::span<const std::string> cells, int line)
      : columns_(columns), cells_(cells), line_(line) {
    if (std::ranges::all_of(cells | std::views::drop(columns.size()), &std::string::empty)) return;
    refuseAt(line, "the row has {} fields, and the header {}", cells.size(), columns.size());
  }

  int line() const { return line_; }
  bool has(std::string_view column) const { return position(column) < columns_.size(); }

  std::string_view text(std::string_view column) const {
    const size_t at = position(column);
    return at < std::min(columns_.size(), cells_.size()) ? std::string_view(cells_[at]) : "";
  }

  // A spreadsheet may write 8000 as 8000.0 or 8E+03. But 8.000 may be eight or eight thousand.
  int64_t whole(std::string_view column, int64_t most) const {
    const std::string_view digits = text(column);
    double value = -1;
    const char* end = std::from_chars(digits.begin(), digits.end(), value).ptr;
    const bool ambiguous = digits.ends_with(".000") && !digits.starts_with('0');
    if (end != digits.end() || ambiguous || value < 0 || value > most || value != std::floor(value)) {
      refuseAt(line_, "{} is \"{:.40}\", and must be a whole number from 0 to {}, in plain digits", column,
               text(column), most);
    }
    return static_cast<int64_t>(value);
  }

  Duration seconds(std::string_view column) const {
    const std::string_view digits = text(column);
    double value = -1;
    const char* end = std::from_chars(digits.begin(), digits.end(), value).ptr;
    if (end != digits.end() || std::isnan(value) || value < 0 || value > 1e11) {
      refuseAt(line_, "{} is \"{:.40}\", and must be seconds in plain digits, such as 1200 or 0.5", column, digits);
    }
    return std::llround(value * kSecond);
  }

 private:
  size_t position(std::string_view column) const {
    return std::ranges::find(columns_, columnName(column)) - columns_.begin();
  }

  const std::vector<std::string>& columns_;
  std::span<const std::string> cells_;
  int line_;
};

bool Traces::startsWithHeader(std::string_view text) {
  const std::string_view start = text.substr(0, 1024);
  std::vector<std::string> cells(1);
  for (const char letter : start.substr(0, start.find_first_of("\r\n"))) {
    if (letter == ',' || letter == ';' || letter == '\t') {
      cells.emplace_back();
    } else {
      cells.back() += letter;
    }
  }
  return !start.starts_with('#') && traceKindOf(columnNames(cells)) != TraceKind::None;
}

size_t Traces::read(std::string_view text) {
  constexpr int kMostTitleLines = 20;
  const auto refuseHeader = [] {
    refuseAt(
        1,
        "not the header of a trace: expected sn,cpu_milli,memory_mib,gpu (openb nodes), "
        "name,cpu_milli,memory_mib,num_gpu,gpu_milli (openb pods) or job_id,submission_time,duration,num_gpu (ITP)");
  };
  std::vector<std::string> columns;
  std::string firstHeading;
  TraceKind kind = TraceKind::None;
  size_t rows = 0;
  manifest::forEachCsvRow(text, [&](std::span<const std::string> cells, int line) {
    if (kind == TraceKind::None) {
      if (line > kMostTitleLines) refuseHeader();
      columns = columnNames(cells);
      firstHeading = cells[0];
      kind = traceKindOf(columns);
      if (kind != TraceKind::None) refuseTooManyRows(text, firstHeading, line, kind == TraceKind::Nodes);
      return;
    }
    // Files that were joined repeat the header.
    if (cells[0] == firstHeading && columnNames(cells) == columns) return;
    const Row row(columns, cells, line);
    ++rows;
    if (kind == TraceKind::Nodes) addNode(row);
    if (kind == TraceKind::Pods) addPod(row);
    if (kind == TraceKind::Jobs) addJob(row);
    if (nodes_.size() > kMaxNodes) refuseAt(line, "more than {} nodes", kMaxNodes);
    if (pods_.size() + jobs_.size() > kMaxPods) refuseAt(line, "more than {} pods", kMaxPods);
  });
  if (kind == TraceKind::None) refuseHeader();
  return rows;
}

std::string Traces::uniqueName(const Row& row, std::string_view column) {
  const std::string_view name = row.text(column);
  if (name.empty()) refuseAt(row.line(), "{} is empty", column);
  if (const std::string word = columnName(name); word == "total" || word == "totals" || word == "sum") {
    refuseAt(row.line(), "\"{:.40}\" looks like a row of totals; remove it", name);
  }
  if (name.size() > 253 || std::ranges::any_of(name, [](unsigned char byte) { return byte <= ' ' || byte > '~'; })) {
    refuseAt(row.line(), "{} must be at most 253 ASCII characters, with no space", column);
  }
  const auto [first, isNew] = nameLines_.emplace(objectKey(column == "sn" ? "Node" : "Pod", "", name), row.line());
  if (!isNew) refuseAt(row.line(), "{} \"{}\" was already given, at line {}", column, name, first->second);
  return std::string(name);
}

void Traces::addNode(const Row& row) {
  // The trace has no limit on a node's pods.
  model::Node node =
      makeNode(uniqueName(row, "sn"), {{model::kCpu, row.whole("cpu_milli", kLargestCell)},
                                       {model::kMemory, row.whole("memory_mib", kLargestCell) * kMebibyte},
                                       {model::kGpu, row.whole("gpu", 1024)},
                                       {model::kPods, 100'000}});
  if (!row.text("model").empty()) node.labels.push_back({kGpuModelLabel, row.text("model")});
  nodes_.push_back({.node = std::move(node)});
}

void Traces::addPod(const Row& row) {
  PodPlan plan{.arrival = std::ssize(pods_) * kSecond, .pod = {.name = uniqueName(row, "name")}, .deletedAtEnd = true};
  const bool timed = row.has("creation_time");
  if (timed) plan.arrival = row.seconds("creation_time");
  if (!row.text("deletion_time").empty()) {
    plan.runFor = row.seconds("deletion_time") - row.seconds("creation_time");
    if (plan.runFor < 0) refuseAt(row.line(), "deletion_time is before creation_time");
  }
  const int64_t cpu = row.whole("cpu_milli", kLargestCell);
  const int64_t memory = row.whole("memory_mib", kLargestCell) * kMebibyte;
  const int gpus = static_cast<int>(row.whole("num_gpu", 1024));
  const int share = static_cast<int>(row.whole("gpu_milli", model::kWholeDevice));
  if (gpus > 0 && share == 0) refuseAt(row.line(), "num_gpu is {}, but gpu_milli is 0", gpus);

  auto& spec = specs_[fmt::format("{} {} {} {} {} {}", cpu, memory, gpus, share, timed, row.text("gpu_spec"))];
  if (!spec) {
    model::Needs needs{.requests = {{model::kCpu, cpu}, {model::kMemory, memory}}};
    if (share == model::kWholeDevice) needs.requests.push_back({model::kGpu, gpus});
    if (share < model::kWholeDevice && gpus > 0) needs.gpuShare = {.devices = gpus, .thousandths = share};
    std::vector<std::string_view> models = splitAt(row.text("gpu_spec"), '|');
    std::ranges::sort(models);
    if (!models.empty()) {
      const model::Requirement oneOf{.key = kGpuModelLabel,
                                     .values = {models.begin(), std::unique(models.begin(), models.end())}};
      needs.nodes.required = std::vector{model::NodeTerm{.labels = {oneOf}}};
    }
    // Whether one pod of a timed trace ends is the future, which the engine must not see.
    spec = traceSpec(std::move(needs), !timed);
  }
  plan.pod.spec = spec;
  pods_.push_back(std::move(plan));
}

void Traces::addJob(const Row& row) {
  jobs_.push_back({.name = uniqueName(row, "job_id"),
                   .arrival = row.seconds("submission_time"),
                   .duration = row.seconds("duration"),
                   .gpus = static_cast<int>(row.whole("num_gpu", kMostTraceGpus))});
}

void Traces::inflate(double ratio, uint64_t seed, int64_t clusterGpus) {
  int64_t demand = 0;
  for (const PodPlan& plan : pods_) demand += gpuDemand(plan);
  if (demand == 0) refuse("--inflate needs an openb pod list that asks for GPUs");
  if (clusterGpus == 0) refuse("--inflate needs nodes with GPUs");
  const double target = ratio * static_cast<double>(clusterGpus) * model::kWholeDevice;
  if (target / demand * pods_.size() > kMaxPods) refuse("--inflate {} makes more than {} pods", ratio, kMaxPods);

  // The standard fixes this generator's numbers, but not what std::shuffle does with them.
  std::mt19937_64 random(seed);
  std::ranges::sort(pods_, {}, [](const PodPlan& plan) -> const std::string& { return plan.pod.name; });
  for (size_t left = pods_.size(); left > 1; --left) std::swap(pods_[left - 1], pods_[random() % left]);
  const size_t originals = pods_.size();
  while (demand < target) {
    PodPlan copy = pods_[random() % originals];
    // As published, this looks at the share of one device, so the total can end a few GPUs over.
    if (demand + std::min<int64_t>(gpuDemand(copy), model::kWholeDevice) > target) break;
    demand += gpuDemand(copy);
    copy.pod.name += fmt::format("-copy-{}", pods_.size() - originals);
    pods_.push_back(std::move(copy));
  }
  if (pods_.size() == originals) {
    for (; demand > target; pods_.pop_back()) demand -= gpuDemand(pods_.back());
  }
  for (size_t index = 0; index < pods_.size(); ++index) {
    pods_[index].arrival = static_cast<Duration>(index) * kSecond;
    pods_[index].runFor = kNever;
  }
}

void Traces::movePodsTo(Scenario& scenario, const Symbol& namespaceName, int gpusPerPod) {
  using manifest::Value;
  const auto podCount = [&](const TrainingJob& job) { return std::max(1, (job.gpus + gpusPerPod - 1) / gpusPerPod); };
  size_t total = scenario.pods.size() + pods_.size();
  for (const TrainingJob& job : jobs_) total += podCount(job);
  if (total > kMaxPods) refuse("the input makes more than {} pods", kMaxPods);

  for (const TrainingJob& job : jobs_) {
    const int count = podCount(job);
    PodPlan plan{.arrival = job.arrival, .runFor = job.duration, .deletedAtEnd = true};
    if (count > 1) {
      plan.pod.labels = std::make_shared<model::Labels>(model::Labels{{"scheduling.x-k8s.io/pod-group", job.name}});
      const Value metadata = Value::object({{"name", job.name}, {"namespace", namespaceName.view()}});
      scenario.objects.push_back(
          {.arrival = job.arrival,
           .kind = control::findKind("scheduling.x-k8s.io/v1alpha1", "PodGroup"),
           .object = Value::object({{"metadata", metadata}, {"spec", Value::object({{"minMember", count}})}})});
    }
    for (int index = 0; index < count; ++index) {
      const int gpus = std::min(gpusPerPod, job.gpus - index * gpusPerPod);
      auto& spec = specs_[std::to_string(gpus)];
      if (!spec) spec = traceSpec({.requests = {{model::kGpu, gpus}}}, false);
      plan.pod.spec = spec;
      plan.pod.name = fmt::format("{}-{}", job.name, index);
      pods_.push_back(plan);
    }
  }
  for (PodPlan& plan : pods_) {
    plan.pod.namespaceName = namespaceName;
    scenario.pods.push_back(std::move(plan));
  }
}

}  // namespace muster::sim
