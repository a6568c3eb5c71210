#include <gtest/gtest.h>

#include "proxy/session/names.hpp"
#include "proxy/session/token.hpp"
#include "proxy/session/usage.hpp"

namespace sallyport::session {
namespace {

TEST(Token, IsBlankedWhereverItStands) {
  const std::string token = new_token("sk-");
  EXPECT_TRUE(has_token_shape(token));
  EXPECT_NE(token, new_token("sk-"));
  std::string storage;
  const std::string path = "/spt/" + token + "/x" + token;
  EXPECT_EQ(without_tokens(path, storage), "/spt/sk-{token}/xsk-{token}");
}

TEST(Names, KeepTheirAddressesAndCountOnlyOnce) {
  Names names;
  const Host a = *Host::parse("a.example"), b = *Host::parse("b.example");
  const auto first = names.note(a, 1);
  EXPECT_EQ(first, IpAddress::parse("198.18.0.1"));
  EXPECT_EQ(names.note(a, 1), first);
  EXPECT_FALSE(names.note(b, 1));
  EXPECT_EQ(names.name_at(*names.note(b, std::nullopt)), b);
  EXPECT_FALSE(names.note(b, 1));
  EXPECT_FALSE(names.name_at(*IpAddress::parse("198.18.0.3")));
  EXPECT_FALSE(names.name_at(*IpAddress::parse("198.18.0.0")));
}

TEST(Rate, AllowsABurstOfOneSecondAndThenItsPace) {
  Rate rate;
  const std::chrono::steady_clock::time_point start(std::chrono::hours(1));
  const auto taken_at = [&](int milliseconds) {
    int count = 0;
    while (rate.take(start + std::chrono::milliseconds(milliseconds), 10)) ++count;
    return count;
  };
  EXPECT_EQ(taken_at(0), 10);
  EXPECT_EQ(taken_at(250), 2);
  EXPECT_EQ(taken_at(60'000), 10);
}

}  // namespace
}  // namespace sallyport::session
