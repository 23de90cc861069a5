#include "serve/questions/desk.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/base64.h"
#include "base/error.h"
#include "base/gzip.h"
#include "base/log.h"
#include "base/strings.h"
#include "manifest/json.h"
#include "serve/questions/topics.h"

namespace muster::serve {
namespace {

constexpr size_t kMostWaitingQuestions = 64;
// The API server waits for 30 seconds at most.
constexpr unsigned kChildSeconds = 20;
// The child gives way to the scheduler, and on a busy machine its forecast ends after the least of these efforts.
constexpr int kChildNiceness = 10;
constexpr Duration kMostForecastEffort = 500;
constexpr Duration kLeastForecastEffort = 50;
// The API server takes long over a large object.
constexpr size_t kMostUnpackedBytes = 16 << 10;

Duration processorTime() { return std::clock() / (CLOCKS_PER_SEC / kSecond); }

void writeAnswers(control::Controller& controller, const std::vector<Question>& questions, FILE* out) {
  const control::Overview overview = controller.overview();
  std::vector<DraftAnswer> drafts;
  std::set<model::GangId> awaited;
  for (const Question& question : questions) {
    try {
      drafts.push_back(beginAnswer(overview, question));
      awaited.merge(drafts.back().awaited);
    } catch (const Error& error) {
      drafts.push_back(finishedAnswer(manifest::Value::object({{"error", error.what()}})));
    }
  }
  const auto outOfTime = [soonest = processorTime() + kLeastForecastEffort,
                          latest = steadyClock() + kMostForecastEffort] {
    return steadyClock() > latest && processorTime() > soonest;
  };
  const control::StartForecast forecast = overview.forecast(wallClock(), std::move(awaited), outOfTime);
  for (const DraftAnswer& draft : drafts) {
    const std::string answer = manifest::toJson(draft.finish(forecast));
    fmt::print(out, "{}\n", answer.size() > kMostUnpackedBytes ? encodeBase64(gzip(answer)) : answer);
  }
}

// The parent's other threads are gone here, so this must use nothing of theirs, and run no destructor of the parent's.
[[noreturn]] void runChild(control::Controller& controller, const std::vector<Question>& questions, int pipe) noexcept {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  alarm(kChildSeconds);
  setpriority(PRIO_PROCESS, 0, kChildNiceness);
  dup2(pipe, STDOUT_FILENO);
  // A connection that the parent closes must end.
  closefrom(STDERR_FILENO + 1);
  writeAnswers(controller, questions, stdout);
  _exit(std::fflush(stdout) == 0 ? 0 : 1);
}

}  // namespace

std::string errorAnswer(std::string_view message) {
  return manifest::toJson(manifest::Value::object({{"error", message}}));
}

QuestionDesk::~QuestionDesk() {
  if (child_ >= 0) endChild();
}

void QuestionDesk::ask(Question question, TakeAnswer take) {
  loop_.post([this, asked = Asked{std::move(question), std::move(take)}] { receive(asked); });
}

void QuestionDesk::receive(Asked asked) {
  if (leader() == nullptr) return asked.take(std::string(kStandbyAnswer));
  if (const auto topic = topics_.find(asked.question.topic); topic != topics_.end()) {
    try {
      topic->second(asked.question, asked.take);
    } catch (const Error& error) {
      asked.take(errorAnswer(error.what()));
    }
    return;
  }
  if (waiting_.size() >= kMostWaitingQuestions)
    return asked.take(errorAnswer("the scheduler has too many questions to answer; try again"));
  waiting_.push_back(std::move(asked));
  // The scheduler first acts on what it has just read.
  if (waiting_.size() == 1) loop_.after(0, [this] { startChild(); });
}

void QuestionDesk::startChild() {
  if (child_ >= 0 || waiting_.empty()) return;
  control::Controller* controller = leader();
  std::vector<Question> questions;
  questions.reserve(waiting_.size());
  for (const Asked& asked : waiting_) questions.push_back(asked.question);
  std::array<int, 2> ends{-1, -1};
  if (controller != nullptr && pipe2(ends.data(), O_CLOEXEC) == 0) child_ = fork();
  if (child_ == 0) runChild(*controller, questions, ends[1]);
  close(ends[1]);
  if (child_ < 0) {
    close(ends[0]);
    const std::string answer = controller == nullptr ? std::string(kStandbyAnswer)
                                                     : errorAnswer("the scheduler cannot start a process to answer");
    for (const Asked& asked : std::exchange(waiting_, {})) asked.take(answer);
    return;
  }
  withChild_ = std::exchange(waiting_, {});
  pipe_ = ends[0];
  fcntl(pipe_, F_SETFL, O_NONBLOCK);
  loop_.watchDescriptor(pipe_, EPOLLIN, [this](uint32_t /*events*/) { readAnswers(); });
}

void QuestionDesk::readAnswers() {
  std::array<char, 1 << 16> buffer;
  ssize_t size = read(pipe_, buffer.data(), buffer.size());
  for (; size > 0; size = read(pipe_, buffer.data(), buffer.size())) output_.append(buffer.data(), size);
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
  endChild();
  const std::string output = std::exchange(output_, {});
  // The last piece is empty, or was cut short.
  const std::vector<std::string_view> lines = split(output, '\n');
  const std::vector<Asked> asked = std::exchange(withChild_, {});
  if (lines.size() <= asked.size()) log::warn("the process that answers questions ended early");
  for (size_t index = 0; index < asked.size(); ++index) {
    asked[index].take(index + 1 < lines.size() ? std::string(lines[index])
                                               : errorAnswer("the scheduler could not work out an answer"));
  }
  loop_.after(0, [this] { startChild(); });
}

void QuestionDesk::endChild() {
  loop_.forgetDescriptor(pipe_);
  close(std::exchange(pipe_, -1));
  kill(child_, SIGKILL);
  waitpid(std::exchange(child_, -1), nullptr, 0);
}

}  // namespace muster::serve
