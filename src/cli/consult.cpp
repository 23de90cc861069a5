#include "cli/consult.h"

#include <map>

#include "cli/ask.h"
#include "sim/snapshot.h"

namespace muster::cli {
namespace {

using manifest::Value;

Value referenceTo(const control::Kind& kind, std::string_view name) {
  return Value::object({{"group", kind.group}, {"kind", kind.name}, {"name", name}});
}

// The result is null for a kind that only a newer scheduler knows.
const control::Kind* kindOfReference(const Value& reference) {
  const auto isMeant = [&](const control::Kind& kind) {
    return kind.group == reference["group"].text() && kind.name == reference["kind"].text();
  };
  const auto found = std::ranges::find_if(control::kinds(), isMeant);
  return found == control::kinds().end() ? nullptr : &*found;
}

// What the user may not read is left out, unless it is the first, which the question is about.
std::vector<Value> readObjects(kube::Client& client, const sim::Target& target, const Value& references) {
  std::map<const control::Kind*, std::optional<kube::Resource>> resources{{nullptr, std::nullopt}};
  std::vector<std::string> paths;
  for (const Value& reference : references.items()) {
    const control::Kind* kind = kindOfReference(reference);
    if (!resources.contains(kind)) resources[kind] = sim::servedResource(client, *kind);
    if (const auto& resource = resources[kind])
      paths.push_back(resource->path(target.namespaceName, reference["name"].text()));
  }
  std::vector<Value> objects(paths.size());
  client.sendAll(
      paths.size(), [&](size_t index) { return kube::Request::get(paths[index]); },
      [&](size_t index, const kube::Response& response) {
        const bool isNeeded = index == 0 && target.kinds.size() == 1;
        if (!response.notFound() && (response.status != 403 || isNeeded)) objects[index] = response.value();
      });
  std::erase(objects, Value());
  return objects;
}

model::Advice decodeAdvice(const Value& value) {
  model::Advice advice{.explanation = {.message = std::string(value["message"].text()),
                                       .podsNeeded = static_cast<int>(value["podsNeeded"].integer()),
                                       .podsThatFit = static_cast<int>(value["podsThatFit"].integer())},
                       .ahead = textsOfAnswer(value["ahead"]),
                       .aheadCount = static_cast<int>(value["aheadCount"].integer()),
                       .holders = textsOfAnswer(value["holders"]),
                       .holderCount = static_cast<int>(value["holderCount"].integer()),
                       .suggestions = textsOfAnswer(value["suggestions"])};
  for (int number = 0; number <= static_cast<int>(model::Blocker::EvictionBrake); ++number) {
    const auto blocker = static_cast<model::Blocker>(number);
    if (model::nameOf(blocker) == value["blocker"].text()) advice.explanation.blocker = blocker;
  }
  return advice;
}

void takeAdvice(const Value& said, sim::Answer& answer) {
  answer.advice = decodeAdvice(said["advice"]);
  // What the scheduler wrote on the object may name another namespace's job.
  if (!said["seesAll"].boolean()) answer.schedulerMessage = answer.advice.explanation.message;
  answer.forecast = said["forecast"].text();
  if (!said["expectedStartSeconds"].isNull()) answer.expectedStart = said["expectedStartSeconds"].integer() * kSecond;
  if (!answer.advice.explanation.message.empty()) return;
  answer.obstacle = sim::Answer::Obstacle::Scheduler;
  answer.advice.explanation.message = "the scheduler has only just started it, or has yet to look at it";
  answer.forecast = "ask again in a moment";
}

}  // namespace

bool loadJobAlone(ScenarioFlags& source, sim::Target& target) {
  kube::Client& client = source.client();
  Value parameters = Value::object({{"name", target.name}, {"anyKind", target.anyKind}});
  for (const control::Kind* kind : target.kinds) parameters.at("kinds").push(referenceTo(*kind, ""));
  const std::optional<Value> parts = askScheduler(client, target.namespaceName, "parts", parameters);
  if (!parts) return false;
  if (const control::Kind* kind = kindOfReference((*parts)["target"]))
    target = {{kind}, std::string((*parts)["target"]["name"].text()), target.namespaceName};
  std::vector<Value> objects = readObjects(client, target, (*parts)["objects"]);
  // Events are slow to list, and a job without quota has no pods to be refused.
  const auto lacksQuota = [](const Value& object) {
    return object["kind"].text() == "Workload" && object["status"]["admission"].isNull();
  };
  if (!objects.empty() && std::ranges::none_of(objects, lacksQuota))
    std::ranges::move(sim::listRefusals(client, target.namespaceName), std::back_inserter(objects));
  source.loadObjects(std::move(objects));
  return true;
}

bool consultScheduler(kube::Client& client, sim::Answer& answer) {
  using Obstacle = sim::Answer::Obstacle;
  using State = sim::Answer::State;
  const bool advised = answer.awaitsScheduler();
  Value parameters = Value::object({{"object", referenceTo(*answer.object.kind, answer.object.name)},
                                    {"pod", answer.waitingPod},
                                    {"awaitsAdmission", advised && answer.awaitsAdmission()}});
  if (answer.queueing) parameters.at("queued") = referenceTo(*answer.queued.kind, answer.queued.name);
  const std::optional<Value> said = askScheduler(client, answer.object.namespaceName.view(), "wait", parameters);
  if (!said) return false;
  answer.fromScheduler = true;
  if (!answer.queueing && (*said)["unaccepted"].isNull()) answer.membership.group = (*said)["group"].text();
  if (!(*said)["queue"].text().empty() || !answer.queueing) answer.membership.queue = (*said)["queue"].text();
  answer.spares.clear();
  for (const Value& node : (*said)["spares"].items()) answer.spares.emplace_back(node.text());
  if (const Value& silence = (*said)["silence"]; !silence.isNull() && answer.state != State::Finished) {
    answer.state = State::Waiting;
    answer.obstacle = Obstacle::SilentNode;
    answer.waited = 0;
    answer.advice = {.explanation = {.message = std::string(silence["problem"].text())},
                     .suggestions = {std::string(silence["outlook"].text())}};
    answer.schedulerMessage.clear();
  } else if (advised) {
    takeAdvice(*said, answer);
  } else if (answer.state == State::Waiting && answer.obstacle == Obstacle::Advised) {
    // Without the queues in sight, any PodGroup's would seem to be missing.
    answer.advice.explanation.message = (*said)["unaccepted"].text();
    if (answer.advice.explanation.message.empty()) answer = {.object = answer.object, .fromScheduler = true};
  }
  return true;
}

}  // namespace muster::cli
