#include "policy/patterns/public_suffix.hpp"

#include <libpsl.h>

#include <memory>
#include <unordered_set>

#include "proxy/base/host.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::policy {
namespace {

std::unordered_set<std::string> domains_above_suffixes() {
  std::string_view lines =
#include "public_suffix_parents.inc"
      ;
  std::unordered_set<std::string> domains;
  while (!lines.empty()) {
    const auto parent = Host::parse(take_until(lines, '\n'));
    if (!parent) continue;
    for (std::string_view name = parent->text(); !name.empty(); take_until(name, '.')) domains.emplace(name);
  }
  return domains;
}

}  // namespace

bool is_or_holds_public_suffix(const std::string& domain) {
  static const std::unique_ptr<psl_ctx_t, void (*)(psl_ctx_t*)> list(psl_latest(nullptr), psl_free);
  static const std::unordered_set<std::string> above = domains_above_suffixes();
  // With no list, libpsl calls every name a public suffix, which refuses.
  return domain.empty() || above.contains(domain) || psl_is_public_suffix(list.get(), domain.c_str()) != 0;
}

}  // namespace sallyport::policy
