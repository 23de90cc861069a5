#include "serve/questions/topics.h"

#include <re2/re2.h>

#include "base/error.h"
#include "manifest/json.h"
#include "report/jobs.h"
#include "report/queues.h"

namespace muster::serve {
namespace {

using control::ObjectRef;
using manifest::Value;

constexpr std::string_view kStranger = "a job of another namespace";

template <typename Texts>
Value arrayOf(const Texts& texts) {
  Value array = Value::array();
  for (const auto& text : texts) array.push(std::string_view(text));
  return array;
}

Value encodeRef(const ObjectRef& ref) {
  return Value::object({{"group", ref.kind->group}, {"kind", ref.kind->name}, {"name", ref.name}});
}

class Respondent {
 public:
  Respondent(const control::Overview& overview, const Question& question)
      : overview_(overview),
        controller_(overview.controller()),
        seesAll_(question.seesAll),
        namespaceName_(question.namespaceName),
        parameters_(manifest::parseJson(question.parameters)) {}

  DraftAnswer jobs() const {
    std::vector<control::JobSummary> jobs =
        overview_.jobs({.namespaceName = namespaceName_, .name = std::string(text("name")), .user = text("user")});
    for (control::JobSummary& job : jobs) job.message = redacted(job.message);
    report::JobListing listing(std::move(jobs), parameters_["all"].boolean());
    std::set<model::GangId> awaited = listing.waitingGangs();
    return {std::move(awaited), [list = std::move(listing)](const auto& forecast) { return list.value(forecast); }};
  }

  // The asker reads these objects itself. The rest is what they cannot tell it.
  DraftAnswer parts() const {
    const std::string name(text("name"));
    std::vector<ObjectRef> targets;
    if (parameters_["anyKind"].boolean()) targets = overview_.jobsNamed(namespaceName_, name);
    Value answer = Value::object();
    if (targets.size() == 1) answer.at("target") = encodeRef(targets[0]);
    if (targets.empty()) {
      for (const Value& kind : parameters_["kinds"].items()) targets.push_back({&kindIn(kind), namespaceName_, name});
    }
    for (const ObjectRef& target : targets) {
      for (const ObjectRef& part : overview_.partsAround(target)) answer.at("objects").push(encodeRef(part));
    }
    return finishedAnswer(std::move(answer));
  }

  DraftAnswer wait() const {
    Value answer = Value::object();
    const std::string_view pod = text("pod");
    describeMembers(refIn(parameters_["object"]), pod, answer);
    std::optional<control::Queueing> place;
    const bool forAdmission = parameters_["awaitsAdmission"].boolean();
    if (!parameters_["queued"].isNull()) {
      const ObjectRef queued = refIn(parameters_["queued"]);
      place = controller_.queueing(*queued.kind, namespaceName_, queued.name, forAdmission);
    }
    if (place) answer.at("queue") = place->clusterQueue.empty() ? place->localQueue : place->clusterQueue;
    if (forAdmission ? !place || place->stage >= control::Queueing::Stage::Admitted : pod.empty())
      return finishedAnswer(std::move(answer));
    const model::Advice advice = forAdmission ? place->advice : controller_.advise(namespaceName_, pod);
    answer.at("advice") = encodeAdvice(advice);
    answer.at("seesAll") = seesAll_;
    const model::GangId gang = forAdmission ? place->gang : overview_.gangOf(namespaceName_, pod);
    const bool checking = forAdmission && place->stage == control::Queueing::Stage::Reserved;
    if (checking) answer.at("forecast") = report::kUpToChecks;
    if (checking) return finishedAnswer(std::move(answer));
    return {{gang}, [answer, gang, blocker = advice.explanation.blocker](const auto& forecast) {
              Value whole = answer;
              report::addExpectedStart(whole, forecast, gang, blocker);
              return whole;
            }};
  }

  DraftAnswer queues() const {
    const std::vector<model::QueueState> queues =
        namespaceName_.empty() ? controller_.queues() : overview_.queuesOf(namespaceName_);
    return finishedAnswer(
        Value::object({{"table", report::queueTable(queues)}, {"json", report::queuesValue(queues)}}));
  }

  DraftAnswer offers() const {
    Value models = Value::array();
    for (const control::ModelOffer& offer : overview_.models()) {
      models.push(Value::object({{"label", offer.label.key.view()},
                                 {"model", offer.label.value.view()},
                                 {"resource", offer.resource.view()},
                                 {"nodes", offer.nodes},
                                 {"mostPerNode", offer.mostPerNode}}));
    }
    std::vector<std::string> rationed = overview_.podPriorityClasses();
    std::erase_if(rationed, [this](const std::string& name) { return !overview_.isRationed(name); });
    return finishedAnswer(Value::object({{"models", std::move(models)},
                                         {"rationedClasses", arrayOf(rationed)},
                                         {"nodeLabels", arrayOf(overview_.nodeLabelKeys())},
                                         {"priorityClasses", arrayOf(overview_.podPriorityClasses())},
                                         {"workloadPriorityClasses", arrayOf(overview_.workloadPriorityClasses())}}));
  }

 private:
  std::string_view text(std::string_view key) const { return parameters_[key].text(); }

  static const control::Kind& kindIn(const Value& ref) {
    const std::string_view group = ref["group"].text();
    const control::Kind* kind =
        control::findKind(group.empty() ? "v1" : fmt::format("{}/v1", group), ref["kind"].text());
    if (kind == nullptr) fail("the scheduler knows no kind \"{:.60}\"", ref["kind"].text());
    return *kind;
  }

  ObjectRef refIn(const Value& ref) const { return {&kindIn(ref), namespaceName_, std::string(ref["name"].text())}; }

  void describeMembers(const ObjectRef& object, std::string_view waitingPod, Value& answer) const {
    if (const auto group = controller_.unacceptedGroup(*object.kind, namespaceName_, object.name))
      answer.at("unaccepted") = redacted(group->reason);
    std::string speaker(waitingPod);
    for (const ObjectRef& part : overview_.partsAround(object)) {
      if (part.kind->role != control::Role::Pod || controller_.findPod(namespaceName_, part.name) == nullptr) continue;
      if (speaker.empty()) speaker = part.name;
      const std::optional<control::Silence> silence = controller_.silenceOf(namespaceName_, part.name);
      if (silence && answer["silence"].isNull())
        answer.at("silence") = Value::object({{"problem", silence->problem}, {"outlook", silence->outlook}});
    }
    const control::Membership membership = controller_.membership(namespaceName_, speaker);
    answer.at("group") = membership.group;
    answer.at("queue") = membership.queue;
    for (const Symbol& node : controller_.sparesOf(namespaceName_, speaker)) answer.at("spares").push(node.view());
  }

  Value encodeAdvice(const model::Advice& advice) const {
    const auto shown = [this](const std::vector<std::string>& texts) {
      Value array = Value::array();
      for (const std::string& each : texts) array.push(redacted(each));
      return array;
    };
    return Value::object({{"blocker", model::nameOf(advice.explanation.blocker)},
                          {"message", redacted(advice.explanation.message)},
                          {"podsNeeded", advice.explanation.podsNeeded},
                          {"podsThatFit", advice.explanation.podsThatFit},
                          {"ahead", shown(advice.ahead)},
                          {"aheadCount", advice.aheadCount},
                          {"holders", shown(advice.holders)},
                          {"holderCount", advice.holderCount},
                          {"suggestions", shown(advice.suggestions)}});
  }

  // The engine names a gang as NAMESPACE/NAME. A holder's queue is often named after its namespace, so that goes too.
  std::string redacted(const std::string& message) const {
    if (seesAll_ || !message.contains('/')) return message;
    static const RE2 kGangName(R"(([-a-z0-9.]+)/[-a-zA-Z0-9_./:]*[a-zA-Z0-9])");
    static const RE2 kHoldersQueue(R"(,? ?in queue [^)]*)");
    std::string shown;
    const std::string_view text = message;
    std::array<re2::StringPiece, 2> found;
    size_t at = 0;
    while (kGangName.Match(message, at, text.size(), RE2::UNANCHORED, found.data(), found.size())) {
      const size_t begin = found[0].data() - text.data();
      const Symbol space(std::string_view(found[1].data(), found[1].size()));
      const bool foreign = space != namespaceName_ && overview_.isNamespace(space);
      shown.append(text.substr(at, begin - at)).append(foreign ? kStranger : text.substr(begin, found[0].size()));
      at = begin + found[0].size();
    }
    shown.append(text.substr(at));
    if (shown.starts_with(fmt::format("{} (", kStranger))) RE2::Replace(&shown, kHoldersQueue, "");
    return shown;
  }

  const control::Overview& overview_;
  control::Controller& controller_;
  bool seesAll_;
  Symbol namespaceName_;
  Value parameters_;
};

}  // namespace

DraftAnswer finishedAnswer(Value answer) {
  return {.finish = [answer = std::move(answer)](const control::StartForecast&) { return answer; }};
}

DraftAnswer beginAnswer(const control::Overview& overview, const Question& question) {
  const Respondent respondent(overview, question);
  if (question.topic == "jobs") return respondent.jobs();
  if (question.topic == "parts") return respondent.parts();
  if (question.topic == "wait") return respondent.wait();
  if (question.topic == "queues") return respondent.queues();
  if (question.topic == "offers") return respondent.offers();
  fail("the scheduler knows no topic \"{:.60}\"; it may be older than this command", question.topic);
}

}  // namespace muster::serve
