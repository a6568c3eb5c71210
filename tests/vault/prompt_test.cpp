// Typing a secret on a real pseudo-terminal.
#include "proxy/vault/prompt.hpp"

#include <fcntl.h>
#include <poll.h>
#include <termios.h>
#include <unistd.h>

#include <csignal>
#include <future>

#include "tests/vault/scratch.hpp"

namespace sallyport::vault {
namespace {

class Prompt : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(unlockpt(keyboard_.get()), 0);
    const UniqueFd terminal(open(ptsname(keyboard_.get()), O_RDWR | O_NOCTTY));
    ASSERT_EQ(dup2(terminal.get(), STDIN_FILENO), STDIN_FILENO);
  }
  void TearDown() override { dup2(saved_input_.get(), STDIN_FILENO); }

  static bool echoes() {
    termios now{};
    return tcgetattr(STDIN_FILENO, &now) == 0 && (now.c_lflag & ECHO) != 0;
  }
  // The secret, or the error.
  std::string type(std::string_view keys) {
    auto answer = std::async(std::launch::async, [] { return prompt_for_secret(""); });
    while (echoes() && answer.wait_for(std::chrono::milliseconds(1)) == std::future_status::timeout) continue;
    must(write_all(keyboard_.get(), keys, "the terminal"));
    const Result<Secret> secret = answer.get();
    pollfd screen{keyboard_.get(), POLLIN, 0};
    EXPECT_EQ(poll(&screen, 1, 0), 0) << "something was echoed";
    EXPECT_TRUE(echoes());
    return secret ? std::string(secret->reveal()) : secret.error().message;
  }

 private:
  UniqueFd saved_input_{dup(STDIN_FILENO)}, keyboard_{posix_openpt(O_RDWR | O_NOCTTY)};
};

TEST_F(Prompt, ReadsOneEditedLineOfAnyLength) {
  EXPECT_EQ(type("wrong\x15keé\x7fy\r"), "key");
  EXPECT_EQ(type(std::string(10000, 'k') + "\r\n"), std::string(10000, 'k'));
}

TEST_F(Prompt, RefusesWhatWouldBeCutOrIsEmpty) {
  EXPECT_THAT(type("first\nsecond\n"), testing::HasSubstr("several lines"));
  EXPECT_THAT(type(std::string(70000, 'k') + "\n"), testing::HasSubstr("larger"));
  EXPECT_THAT(type("\n"), testing::HasSubstr("empty"));
}

TEST_F(Prompt, CtrlCRestoresTheTerminal) {
  const auto before = std::signal(SIGINT, SIG_IGN);
  EXPECT_EQ(type("half\x03"), "interrupted");
  std::signal(SIGINT, before);
}

}  // namespace
}  // namespace sallyport::vault
