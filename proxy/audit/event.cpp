#include "proxy/audit/event.hpp"

#include "proxy/audit/layout.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::audit {

std::string EventId::text() const {
  return concat(chain_name(chain), "-", std::to_string(number));
}

std::optional<EventId> EventId::parse(std::string_view text) {
  const auto chain = parse_chain_name(take_until(text, '-'));
  const auto number = parse_decimal(text);
  if (!chain || !number) return std::nullopt;
  return EventId{*chain, *number};
}

}  // namespace sallyport::audit
