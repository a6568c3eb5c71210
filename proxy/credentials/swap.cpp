#include "proxy/credentials/swap.hpp"

#include <algorithm>

#include "proxy/base/text.hpp"

namespace sallyport::credentials {
namespace {

using policy::Edit;

Secret joined(std::initializer_list<std::string_view> parts) {
  std::string text = join_text(parts);
  return Secret::take(text);
}

std::size_t offset_in(std::string_view whole, std::string_view part) {
  return part.data() - whole.data();
}

Secret swapped_value(const Edit& edit, std::string_view value, std::string_view secret) {
  if (edit.change == Edit::Change::swap) {
    const std::size_t at = offset_in(value, edit.token);
    return joined({value.substr(0, at), secret, value.substr(at + edit.token.size())});
  }
  const Secret pair = edit.change == Edit::Change::swap_basic_user ? joined({secret, ":", edit.other_half})
                                                                   : joined({edit.other_half, ":", secret});
  std::string encoded = base64_encode(pair.reveal());
  return joined({"Basic ", Secret::take(encoded).reveal()});
}

Secret edited_target(const std::vector<Edit>& edits, std::string_view target, std::string_view secret) {
  std::string escaped = percent_encode(secret);
  std::string out;
  out.reserve(target.size() + edits.size() * escaped.size());  // Growing would leave a copy unwiped.
  std::size_t copied = 0;
  for (const Edit& edit : edits) {
    if (edit.place != Edit::Place::query) continue;
    const std::size_t at = offset_in(target, edit.token);
    out += target.substr(copied, at - copied);
    copied = at + edit.token.size();
    if (edit.change != Edit::Change::remove) {
      out += escaped;
    } else if (copied < target.size()) {
      ++copied;  // The separator after it.
    } else {
      out.pop_back();  // The separator or question mark before it.
    }
  }
  out += target.substr(copied);
  wipe(escaped);
  return Secret::take(out);
}

}  // namespace

bool spends_secret(const policy::Decision& decision) {
  const auto swaps = [](const Edit& edit) { return edit.change != Edit::Change::remove; };
  return decision.inject || std::ranges::any_of(decision.edits, swaps);
}

Status apply_edits(const policy::Decision& decision, const Secret* secret, http::RequestHead& outgoing) {
  const std::string_view text = secret != nullptr ? secret->reveal() : std::string_view();
  http::Fields& fields = outgoing.fields;
  bool in_query = false;
  for (const Edit& edit : decision.edits) {
    in_query = in_query || edit.place == Edit::Place::query;
    if (edit.place != Edit::Place::header) continue;
    http::Field& field = fields.list.at(edit.field);
    if (edit.change == Edit::Change::remove) {
      field.name = {};
    } else {
      field.value = fields.keep_secret(swapped_value(edit, field.value, text));
    }
  }
  std::erase_if(fields.list, [](const http::Field& field) { return field.name.empty(); });
  if (in_query) outgoing.target = fields.keep_secret(edited_target(decision.edits, outgoing.target, text));
  if (decision.inject) {
    const policy::Credential& credential = *decision.credential;
    fields.remove(credential.inject_name);
    fields.add(credential.inject_name,
               fields.keep_secret(joined({credential.inject_before, text, credential.inject_after})));
  }
  if (decision.strip_cookies) fields.remove("cookie");
  for (const http::Field& field : fields.list) {
    if (fields.is_secret(field.value) && (!http::is_field_value(field.value) || trim(field.value) != field.value)) {
      return Error{"it holds a line break, a control character or outer spaces, so it cannot stand in a header"};
    }
  }
  return Done{};
}

}  // namespace sallyport::credentials
