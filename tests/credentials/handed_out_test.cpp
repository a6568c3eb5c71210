#include "proxy/session/handed_out.hpp"

#include <gtest/gtest.h>

namespace sallyport::session {
namespace {

TEST(HandedOut, ForgetsTheOldestPastEitherLimit) {
  for (const std::size_t size : {std::size_t{8}, HandedOut::most_bytes / 4}) {
    HandedOut kept;
    const auto keep = [&] { return kept.keep({Secret(std::string(size, 'x'))}); };
    const std::string first = keep(), second = keep();
    for (std::size_t i = 2; i < std::min(HandedOut::most_secrets, HandedOut::most_bytes / size); ++i) keep();
    EXPECT_TRUE(kept.find(first));
    keep();
    EXPECT_FALSE(kept.find(first));
    EXPECT_TRUE(kept.find(second));
  }
}

TEST(HandedOut, IsForItsUrlAndWhatIsBelowIt) {
  const auto destination = Destination::parse("https://Store.example/lfs/1?sig=a/b");
  const auto covers = [&](policy::Scheme scheme, std::string_view host, std::string_view target) {
    const Authority authority = *Authority::parse(host, 443);
    return destination->covers({scheme, authority, "GET", target});
  };
  EXPECT_TRUE(covers(policy::Scheme::https, "store.example", "/lfs/1?other"));
  EXPECT_TRUE(covers(policy::Scheme::https, "store.example", "/lfs/1/part"));
  EXPECT_FALSE(covers(policy::Scheme::https, "store.example", "/lfs/12"));
  EXPECT_FALSE(covers(policy::Scheme::https, "store.example:444", "/lfs/1"));
  EXPECT_FALSE(covers(policy::Scheme::http, "store.example", "/lfs/1"));
  EXPECT_FALSE(Destination::parse("https://store.example@evil.example/"));
  EXPECT_FALSE(Destination::parse("https://*.example"));
}

}  // namespace
}  // namespace sallyport::session
