#pragma once

#include <map>

#include "control/controller.h"
#include "kube/event_loop.h"
#include "serve/questions/question.h"

namespace muster::serve {

// Answers users' questions. What the controller knows is worked out in a forked process, whose copy of it can be run on
// into the future while the scheduler carries on. One such process runs at a time, for all the questions that waited.
class QuestionDesk {
 public:
  using Topic = std::function<void(const Question&, TakeAnswer)>;

  explicit QuestionDesk(kube::EventLoop& loop) : loop_(loop) {}
  QuestionDesk(const QuestionDesk&) = delete;
  QuestionDesk& operator=(const QuestionDesk&) = delete;
  ~QuestionDesk();

  // The function gives null while this replica does not lead.
  void answerFrom(std::function<control::Controller*()> leader) { leader_ = std::move(leader); }
  // Such a topic runs on the leader's loop, so it must be quick or wait for replies. It may throw Error.
  void addTopic(const std::string& name, Topic topic) { topics_[name] = std::move(topic); }
  // Any thread may call this. The answer is given on the loop's thread.
  void ask(Question question, TakeAnswer take);

 private:
  struct Asked {
    Question question;
    TakeAnswer take;
  };

  control::Controller* leader() const { return leader_ ? leader_() : nullptr; }
  void receive(Asked asked);
  void startChild();
  void readAnswers();
  void endChild();

  kube::EventLoop& loop_;
  std::function<control::Controller*()> leader_;
  std::map<std::string, Topic> topics_;
  std::vector<Asked> waiting_;
  std::vector<Asked> withChild_;
  int child_ = -1;
  int pipe_ = -1;
  // The child writes one answer to a line.
  std::string output_;
};

// This is the answer that makes the asker fail with that message.
std::string errorAnswer(std::string_view message);

}  // namespace muster::serve
