#include "cli/ask.h"

#include "base/base64.h"
#include "base/gzip.h"
#include "base/signals.h"
#include "manifest/json.h"
#include "report/jobs.h"
#include "serve/questions/question.h"

namespace muster::cli {
namespace {

using manifest::Value;

// Each try reaches one of the replicas, at random.
constexpr int kMostTriesForLeader = 12;

kube::Response postQuestion(kube::Client& client, const Value& question, std::string_view namespaceName) {
  const bool ofCluster = namespaceName.empty();
  const kube::Resource resource{std::string(serve::kQuestionVersion), ofCluster ? "ClusterQuestion" : "Question",
                                ofCluster ? "clusterquestions" : "questions", !ofCluster};
  Value object = question;
  object.at("apiVersion") = resource.apiVersion;
  object.at("kind") = resource.kind;
  object.at("metadata").at("generateName") = "question-";
  if (!ofCluster) object.erase("inNamespace");
  return client.call(kube::Request::post(kube::withQuery(resource.path(namespaceName), "dryRun", "All"), object));
}

std::string unpackAnswer(std::string_view packed) {
  constexpr size_t kMostAnswerBytes = size_t{1} << 30;
  std::optional<std::string> answer = gunzip(decodeBase64(packed).value_or(""), kMostAnswerBytes);
  if (!answer) fail("cannot read the scheduler's answer; it may be newer than this command");
  return std::move(*answer);
}

}  // namespace

std::optional<Value> askScheduler(kube::Client& client, std::string_view namespaceName, std::string_view topic,
                                  const Value& parameters) {
  const Value question =
      Value::object({{"topic", topic}, {"inNamespace", namespaceName}, {"parameters", manifest::toJson(parameters)}});
  for (int tries = 0; tries < kMostTriesForLeader; ++tries) {
    kube::Response response = postQuestion(client, question, {});
    if (response.status == 403 && !namespaceName.empty()) response = postQuestion(client, question, namespaceName);
    if (!response.ok()) break;
    const Value answered = response.value();
    const std::string_view text = answered["answer"].text();
    if (text.empty()) break;
    if (text == serve::kStandbyAnswer) continue;
    Value answer = manifest::parseJson(text.starts_with('{') ? std::string(text) : unpackAnswer(text));
    if (!answer["error"].isNull()) fail("{}", answer["error"].text());
    return answer;
  }
  return std::nullopt;
}

std::vector<std::string> textsOfAnswer(const Value& list) {
  std::vector<std::string> texts;
  for (const Value& item : list.items()) texts.emplace_back(item.text());
  return texts;
}

std::string describeProspects(kube::Client& client, std::string_view namespaceName, std::string_view kind,
                              std::string_view name) try {
  const Time deadline = steadyClock() + (3 * kSecond);
  Value job;
  for (Duration pause = 100; !report::isSettled(job) && steadyClock() < deadline; pause *= 2) {
    client.loop().runFor(pause);
    const std::optional<Value> answer =
        askScheduler(client, namespaceName, "jobs", Value::object({{"name", name}, {"all", true}}));
    if (!answer) return {};
    for (const Value& listed : (*answer)["jobs"].items()) {
      if (listed["kind"].text() == kind) job = listed;
    }
  }
  return job.isNull() ? "" : report::prospectsText(job);
} catch (const Interrupted&) {
  throw;
} catch (const Error&) {
  // The job has been made, so its command must not fail now.
  return {};
}

}  // namespace muster::cli
