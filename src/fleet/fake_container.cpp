#include "fleet/fake_container.h"

#include "base/error.h"

namespace muster::fleet {
namespace {

using manifest::Value;

Value entryNamed(const Value& main, const Value& init, std::string_view name) {
  for (const Value* list : {&main, &init}) {
    for (const Value& entry : list->items()) {
      if (entry["name"] == name) return entry;
    }
  }
  return {};
}

// "spec.nodeName", or "metadata.labels['key']".
std::string_view downwardField(const Value& pod, std::string_view path) {
  const size_t dot = path.find('.');
  const size_t bracket = path.find("['");
  const Value& field = pod[path.substr(0, dot)][path.substr(dot + 1, bracket - dot - 1)];
  if (bracket != std::string_view::npos) return field[path.substr(bracket + 2, path.size() - bracket - 4)].text();
  return field.isText() ? field.text() : "";
}

}  // namespace

FakeContainer::FakeContainer(Value pod, std::string_view name)
    : pod_(std::move(pod)),
      spec_(entryNamed(pod_["spec"]["containers"], pod_["spec"]["initContainers"], name)),
      status_(entryNamed(pod_["status"]["containerStatuses"], pod_["status"]["initContainerStatuses"], name)) {
  if (status_.isNull()) fail("the container {} of {} has not started", name, pod_["metadata"]["name"].text());
}

std::string FakeContainer::hostname() const {
  return std::string(pod_["spec"]["hostname"].text(pod_["metadata"]["name"].text()).substr(0, 63));
}

std::vector<std::string> FakeContainer::environment() const {
  std::vector<std::string> variables{"HOSTNAME=" + hostname()};
  for (const Value& variable : spec_["env"].items()) {
    const Value& path = variable["valueFrom"]["fieldRef"]["fieldPath"];
    if (path.isNull() && !variable["valueFrom"].isNull()) continue;
    variables.push_back(fmt::format("{}={}", variable["name"].text(),
                                    path.isNull() ? variable["value"].text() : downwardField(pod_, path.text())));
  }
  return variables;
}

std::vector<std::string> FakeContainer::log(bool timestamps) const {
  const Value& state = status_["state"][running() ? "running" : "terminated"];
  const auto line = [&](std::string_view when, const std::string& what) {
    return fmt::format("{}{}/{} {}\n", timestamps ? fmt::format("{} ", state[when].text()) : "",
                       pod_["metadata"]["name"].text(), spec_["name"].text(), what);
  };
  std::vector lines{line("startedAt", fmt::format("started on the fake node {}", pod_["spec"]["nodeName"].text()))};
  if (!running()) lines.push_back(line("finishedAt", fmt::format("exited with code {}", state["exitCode"].integer())));
  return lines;
}

}  // namespace muster::fleet
