// Vault's faults, from a stand-in that can hang, redirect and count. The end-to-end suite uses a real Vault.
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <thread>

#include "proxy/base/text.hpp"
#include "tests/vault/sources.hpp"

namespace sallyport::vault {
namespace {

using testing::HasSubstr;

const char* const reference = "vault://team/kv/my app#token";

std::string reply(int status, const std::string& body, const std::string& fields = "") {
  return concat("HTTP/1.1 ", std::to_string(status), " X\r\nConnection: close\r\n", fields, "\r\n", body);
}

std::string mount(const std::string& type = "kv") {
  return reply(200, R"({"data":{"path":"team/kv/","options":{"version":"2"},"type":")" + type + "\"}}");
}

class StandIn : public Sources {
 public:
  StandIn() {
    sockaddr_in place{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof place;
    auto* generic = reinterpret_cast<sockaddr*>(&place);
    if (bind(listener_.get(), generic, size) != 0 || listen(listener_.get(), 64) != 0 ||
        getsockname(listener_.get(), generic, &size) != 0) {
      throw std::runtime_error("cannot listen");
    }
    address = "http://127.0.0.1:" + std::to_string(ntohs(place.sin_port));
    set("VAULT_ADDR", address + "/");
    set("VAULT_TOKEN", "login");
  }
  ~StandIn() override { requests(); }

 protected:
  // Until this is called, connections hang.
  void answer(std::vector<std::string> replies) {
    server_ = std::thread([this, replies = std::move(replies)] {
      for (std::size_t next = 0;; ++next) {
        const UniqueFd client(accept(listener_.get(), nullptr, nullptr));
        if (!client) return;
        std::string request;
        for (char c = 0; !request.ends_with("\r\n\r\n") && read(client.get(), &c, 1) == 1;) request += c;
        requests_.push_back(request);
        if (next < replies.size()) send(client.get(), replies[next].data(), replies[next].size(), MSG_NOSIGNAL);
      }
    });
  }
  // Stops the server, and gives what it saw.
  const std::vector<std::string>& requests() {
    shutdown(listener_.get(), SHUT_RDWR);
    if (server_.joinable()) server_.join();
    return requests_;
  }

  std::string address;

 private:
  UniqueFd listener_{socket(AF_INET, SOCK_STREAM, 0)};
  std::thread server_;
  std::vector<std::string> requests_;
};

TEST_F(StandIn, ManyWaitersShareOneReadThatIgnoresProxyVariables) {
  set("VAULT_NAMESPACE", "a/b");
  set("http_proxy", address);
  set("no_proxy", "");
  Secrets secrets({state});
  std::vector<std::future<Result<CachedSecret>>> waiters(50);
  for (auto& waiter : waiters) waiter = start_fetch(secrets, reference);
  answer({mount(), reply(200, R"({"data":{"data":{"token":"a\"b"}}})")});
  for (auto& waiter : waiters) EXPECT_EQ(must(waiter.get()).value->secret.reveal(), "a\"b");
  EXPECT_EQ(fetched(secrets, reference), "a\"b");
  ASSERT_EQ(requests().size(), 2);
  EXPECT_THAT(requests()[1], testing::AllOf(testing::StartsWith("GET /v1/team/kv/data/my%20app HTTP"),
                                            HasSubstr("X-Vault-Token: login\r\n"), HasSubstr("Namespace: a/b\r\n"),
                                            HasSubstr("X-Vault-Request: true\r\n")));
}

TEST_F(StandIn, AHungVaultHoldsUpNoOtherSource) {
  const std::string file = "file://" + put(folder + "/key", "value");
  std::vector<std::future<Result<CachedSecret>>> hung(20);
  {
    Secrets secrets({state});
    for (int number = 0; auto& each : hung)
      each = start_fetch(secrets, concat("vault://kv/", std::to_string(++number), "#a"));
    EXPECT_EQ(fetched(secrets, file), "value");
    EXPECT_EQ(hung.front().wait_for(std::chrono::seconds(0)), std::future_status::timeout);
  }
  for (auto& dropped : hung) EXPECT_THROW(static_cast<void>(dropped.get()), std::future_error);
}

TEST_F(StandIn, BadRepliesAreErrorsThatHoldNoLogin) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {reply(302, "", "Location: " + address + "/elsewhere\r\n"), "redirect"},
      {reply(403, R"({"errors":["login"]})"), "refused"},
      {reply(404, R"({"data":{"data":null,"metadata":{"destroyed":true}}})"), "no such secret"},
      {reply(503, ""), "sealed"},
      {reply(200, "<html>login"), "no such field"},
      {reply(200, std::string(3 << 20, ' ')), "larger than"},
      {reply(200, R"({"data":{"data":{"token":""}}})"), "empty"},
      {reply(200, R"({"data":{"data":{"token":"a\u0000"}}})"), "NUL"},
      {reply(200, R"({"data":{"data":{"token":{}}}})"), "not text"}};
  std::vector<std::string> replies;
  for (const auto& each : cases) replies.insert(replies.end(), {mount(), each.first});
  replies.push_back(mount("aws"));
  answer(replies);
  Secrets secrets({state});
  for (const auto& each : cases) {
    EXPECT_THAT(error_of(secrets.read(reference)),
                testing::AllOf(HasSubstr(each.second), testing::Not(HasSubstr("login"))));
  }
  EXPECT_THAT(error_of(secrets.read(reference)), HasSubstr("not in a key-value engine"));
  EXPECT_EQ(requests().size(), replies.size());
}

TEST_F(StandIn, TheTokenComesFromTheSettingThenTheVariableThenTheHomeFolder) {
  answer({});
  put(folder + "/.vault-token", "home\n");
  EXPECT_FALSE(Secrets({state, {.token = "file://" + put(folder + "/token", "setting")}}).read(reference));
  EXPECT_FALSE(Secrets({state}).read(reference));
  set("VAULT_TOKEN", "");
  EXPECT_FALSE(Secrets({state}).read(reference));
  set("VAULT_TOKEN", "a\r\nX-Injected: b");
  EXPECT_THAT(error_of(Secrets({state}).read(reference)), HasSubstr("control character"));
  EXPECT_THAT(requests(), testing::ElementsAre(HasSubstr("Token: setting\r"), HasSubstr("Token: login\r"),
                                               HasSubstr("Token: home\r")));
}

}  // namespace
}  // namespace sallyport::vault
