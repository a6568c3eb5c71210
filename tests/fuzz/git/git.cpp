// The command list of a push, as a Message. No start of it is read as other refs than the whole, and its refs can be
// written and read again.
#include "policy/body/git.hpp"

#include "policy/example.hpp"
#include "tests/fuzz/support/harness.hpp"

namespace sallyport::fuzz {
namespace {

namespace body = policy::body;

std::vector<std::string> refs_of(const body::Push& push) {
  std::vector<std::string> refs;
  refs.reserve(push.updates.size());
  for (const auto& [ref, deletes] : push.updates) refs.push_back(concat(deletes ? ":" : "", ref));
  return refs;
}

bool same(const body::Push& a, const body::Push& b) {
  return refs_of(a) == refs_of(b) && a.options == b.options && a.wants_report == b.wants_report &&
         a.side_band == b.side_band;
}

bool is_encoded(const Message& message) {
  std::string storage;
  const auto decoded = body::decode(message.fields, "plain", 5, storage);
  return !decoded || *decoded != "plain";
}

void check(std::string_view input) {
  const Message message(input);
  const auto whole = body::read_push(message.fields, message.body, true);
  require(whole ? whole->has_value() : is_printable(whole.error().message));

  std::string start;
  for (const std::string& piece : cut(message.body)) {
    start += piece;
    const auto early = body::read_push(message.fields, start, false);
    if (!early) return require(!whole);
    if (!*early) continue;
    // The gateway decides here, and never sees damage to the compressed data further on.
    require(whole ? same(**early, **whole) : is_encoded(message));
    break;
  }
  if (!whole) return;

  const std::vector<std::string> refs = refs_of(**whole);
  for (const std::string& ref : refs) require(ref.find_first_of(std::string_view(" \n\0", 3)) == std::string::npos);
  const auto again = body::read_push({}, policy::push_body(refs), true);
  require(again && refs_of(**again) == refs);
}

const Registration registration("git", check);

}  // namespace
}  // namespace sallyport::fuzz
