// The records in a batch: a type, a size, and tagged fields. Readers skip the types and tags that they do not know.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "proxy/audit/event.hpp"

namespace sallyport::audit {

// The journal stores these numbers.
enum class RecordType : std::uint8_t { session = 1, intent = 2, event = 3, end = 4, contents = 5 };

// Records refer to a session by `number`, which is its serial unless one is given.
void append_session(std::string& out, const SessionFacts& session, std::optional<std::uint64_t> number = {});
// `type` is `intent` or `event`.
void append_event(std::string& out, RecordType type, const Event& event, std::optional<std::uint64_t> number = {});
void append_end(std::string& out);

struct Record {
  RecordType type;
  std::string_view fields;
};

// Removes the first record from `rest`. Nothing if it is malformed.
std::optional<Record> take_record(std::string_view& rest);

struct StoredEvent {
  Event event;  // It borrows from the record, and has neither chain nor session.
  std::optional<std::uint64_t> session_serial;
};

std::optional<StoredEvent> decode_event(std::string_view fields);
std::optional<SessionFacts> decode_session(std::string_view fields);

}  // namespace sallyport::audit
