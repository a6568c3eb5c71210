#include "proxy/audit/diagnosis.hpp"

#include <algorithm>

#include "proxy/audit/contents.hpp"
#include "proxy/audit/segment.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::audit {
namespace {

struct Found {
  std::vector<Record> records;
  std::vector<Mark> marks;
  std::vector<std::uint64_t> offsets;  // One more than there are records.
  std::optional<Contents> contents;
};

// The size in the batch's header is not trusted: an edit may have left it as it was.
Found read_records(std::string_view segment, std::uint64_t start) {
  Found found;
  std::string_view rest = segment.substr(std::min<std::uint64_t>(start + batch_header_bytes, segment.size()));
  for (;;) {
    found.offsets.push_back(segment.size() - rest.size());
    const auto record = take_record(rest);
    if (!record || record->type == RecordType{}) return found;
    if (record->type == RecordType::contents) {
      found.contents = Contents::decode(record->fields);
      return found;
    }
    found.records.push_back(*record);
    found.marks.push_back(mark_of(*record));
  }
}

std::string describe(const Found& found, std::size_t index, std::uint64_t chain) {
  if (index >= found.records.size()) return {};
  const Record& record = found.records[index];
  if (record.type != RecordType::event && record.type != RecordType::intent) return {};
  const auto stored = decode_event(record.fields);
  if (!stored) return {};
  return concat("in its place is ", record.type == RecordType::intent ? "the intent of " : "", "event ",
                EventId{chain, stored->event.id.number}.text());
}

}  // namespace

Damage diagnose(std::string_view segment, std::uint64_t start, std::optional<std::uint64_t> records_before,
                std::uint64_t chain) {
  const Found found = read_records(segment, start);
  const std::uint64_t before = records_before.value_or(found.contents ? found.contents->records_before : 0);
  const auto expected = Contents::search(segment.substr(std::min<std::uint64_t>(start, segment.size())), before);
  if (found.contents && found.contents->records_before != before && (!expected || expected->marks != found.marks)) {
    const bool moved = expected || found.contents->records_before < before;
    return {moved ? "reordered" : "removed", before + 1, start,
            concat("the chain goes on with record ", std::to_string(found.contents->records_before + 1))};
  }
  if (!expected || expected->marks == found.marks) {
    return {"changed", before + 1, start, "the change may be anywhere in the batch that starts with it"};
  }
  const auto [wanted, seen] = std::ranges::mismatch(expected->marks, found.marks);
  const auto index = static_cast<std::size_t>(seen - found.marks.begin());
  Damage damage{"changed", before + 1 + index, found.offsets.at(index), describe(found, index, chain)};
  if (!found.contents || wanted == expected->marks.end()) return damage;
  if (found.marks.size() < expected->marks.size()) {
    if (seen == found.marks.end() || std::find(wanted, expected->marks.end(), *seen) != expected->marks.end()) {
      damage.kind = "removed";
    }
  } else if (std::find(seen, found.marks.end(), *wanted) != found.marks.end()) {
    damage.kind = "reordered";
  }
  return damage;
}

}  // namespace sallyport::audit
