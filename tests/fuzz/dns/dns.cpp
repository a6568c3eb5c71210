// A DNS query. Its name stands for exactly its labels, and the reply repeats the question and is hardly longer.
#include "proxy/dns/message.hpp"
#include "tests/fuzz/support/harness.hpp"

namespace sallyport::fuzz {
namespace {

constexpr std::size_t flags_at = 2, type_and_class_size = 4, answer_size = 16, opt_size = 11;

std::string labels_of(std::string_view name) {
  std::string labels;
  while (!name.empty()) {
    std::string label;
    for (; !name.empty() && name.front() != '.'; name.remove_prefix(1)) {
      if (name.front() == '\\') name.remove_prefix(1);
      label += name.at(0);
    }
    take_until(name, '.');
    labels += static_cast<char>(label.size()) + label;
  }
  return labels + '\0';
}

void check(std::string_view packet) {
  const auto query = dns::parse_query(packet);
  if (!query) return;
  const std::string answered = dns::write_reply(*query, dns::Rcode::ok, IpAddress::from_v4(0xc6120001));
  require(answered.size() <= packet.size() + answer_size + opt_size);
  std::string reply = dns::write_reply(*query, query->problem, std::nullopt);
  require_same(reply.substr(0, flags_at), packet.substr(0, flags_at));
  require(!dns::parse_query(reply));  // Or two resolvers could answer each other for ever.
  if (query->question.empty()) return require(query->problem != dns::Rcode::ok);

  const std::string_view question = query->question;
  require_same(labels_of(query->name), question.substr(0, question.size() - type_and_class_size));
  reply[flags_at] &= 0x7f;
  const auto again = dns::parse_query(reply);
  require(again && again->name == query->name && again->type == query->type && again->has_opt == query->has_opt &&
          again->problem == query->problem);
  const auto cut_short = dns::parse_query(packet.substr(0, query->header.size() + question.size() - 1));
  require(cut_short && cut_short->problem != dns::Rcode::ok);
}

const Registration registration("dns", check);

}  // namespace
}  // namespace sallyport::fuzz
