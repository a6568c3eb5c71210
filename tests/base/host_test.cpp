#include "proxy/base/host.hpp"

#include <gtest/gtest.h>

namespace sallyport {
namespace {

std::string canonical(std::string_view text) {
  const auto host = Host::parse(text);
  return host ? host->text() : "refused";
}

TEST(Host, HasOneSpelling) {
  EXPECT_EQ(canonical("API.Example.COM."), "api.example.com");
  EXPECT_EQ(canonical("Bücher.example"), "xn--bcher-kva.example");
  EXPECT_EQ(canonical("_dmarc.a-b.example"), "_dmarc.a-b.example");
  EXPECT_EQ(canonical("[2001:DB8:0::1]"), "2001:db8::1");
  EXPECT_EQ(canonical("[::ffff:192.0.2.1]"), "192.0.2.1");
}

TEST(Host, RefusesOtherSpellingsOfAnAddressAndBrokenNames) {
  for (const char* text : {"2130706433", "0x7f.1", "0177.0.0.1", "127.1", "1.2.3.0x4", "", ".", "a..b", "a.b..", "a b",
                           "a/b", "u@a", "[::1%lo]", "[1.2.3.4]", "*.a"}) {
    EXPECT_EQ(canonical(text), "refused") << text;
  }
  EXPECT_EQ(canonical(std::string(64, 'a') + ".example"), "refused");
  EXPECT_NE(canonical(std::string(63, 'a') + ".example"), "refused");
}

TEST(Authority, ReadsAndWritesPorts) {
  EXPECT_EQ(Authority::parse("a.example", 443)->text(), "a.example:443");
  EXPECT_EQ(Authority::parse("[::1]:443", 80)->text(443), "[::1]");
  for (const char* text : {"a:", "a:0", "a:65536", "a:+1", "::1", "[::1", "[::1]x:1", "a:1:2"}) {
    EXPECT_FALSE(Authority::parse(text, 443)) << text;
  }
  EXPECT_FALSE(Authority::parse("a.example", 0));
}

TEST(IpNetwork, HoldsOnlyItsOwnFamilyAndRange) {
  EXPECT_TRUE(IpNetwork::parse("10.16.0.0/12")->contains(*IpAddress::parse("10.31.255.255")));
  EXPECT_FALSE(IpNetwork::parse("10.16.0.0/12")->contains(*IpAddress::parse("10.32.0.0")));
  EXPECT_FALSE(IpNetwork::parse("::/0")->contains(*IpAddress::parse("10.0.0.1")));
  EXPECT_FALSE(IpNetwork::parse("10.0.0.1/8"));
  EXPECT_FALSE(IpNetwork::parse("10.0.0.0/33"));
}

}  // namespace
}  // namespace sallyport
