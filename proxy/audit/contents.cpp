#include "proxy/audit/contents.hpp"

#include <endian.h>

#include <cstring>

#include "proxy/audit/segment.hpp"

namespace sallyport::audit {
namespace {

constexpr std::size_t header_bytes = 5, count_bytes = 8;

}  // namespace

Mark mark_of(const Record& record) {
  std::uint64_t hash = record.fields.size() << 8 | static_cast<std::uint8_t>(record.type);
  const auto mix = [&hash](std::uint64_t word) { hash = (hash ^ hash >> 32 ^ word) * 0x9e3779b97f4a7c15; };
  std::string_view rest = record.fields;
  for (std::uint64_t word = 0; rest.size() >= sizeof word; rest.remove_prefix(sizeof word)) {
    std::memcpy(&word, bytes_of(rest), sizeof word);
    mix(le64toh(word));
  }
  for (const char byte : rest) mix(static_cast<unsigned char>(byte));
  mix(0);
  return static_cast<Mark>(hash >> 48);
}

std::optional<Contents> Contents::decode(std::string_view fields) {
  if (fields.size() < count_bytes || fields.size() % sizeof(Mark) != 0) return std::nullopt;
  Contents contents{load_little_endian<std::uint64_t>(fields)};
  for (std::size_t at = count_bytes; at < fields.size(); at += sizeof(Mark)) {
    contents.marks.push_back(load_little_endian<Mark>(fields.substr(at)));
  }
  return contents;
}

std::optional<Contents> Contents::search(std::string_view bytes, std::uint64_t records_before) {
  std::string count(count_bytes, '\0');
  store_little_endian(count.data(), records_before);
  for (auto at = bytes.find(count, header_bytes); at != std::string_view::npos; at = bytes.find(count, at + 1)) {
    std::string_view rest = bytes.substr(at - header_bytes);
    const auto record = take_record(rest);
    if (!record || record->type != RecordType::contents) continue;
    if (auto contents = decode(record->fields)) return contents;
  }
  return std::nullopt;
}

std::size_t append_contents(std::string& batch, std::size_t start, std::uint64_t records_before) {
  const std::size_t end = batch.size();
  batch.resize(end + header_bytes + count_bytes);
  std::size_t count = 0;
  for (std::size_t at = start; at < end; ++count) {
    std::string_view rest = std::string_view(batch).substr(at, end - at);
    const Mark mark = mark_of(*take_record(rest));
    at = end - rest.size();
    batch += static_cast<char>(mark);
    batch += static_cast<char>(mark >> 8);
  }
  batch[end] = static_cast<char>(RecordType::contents);
  store_little_endian(&batch[end + 1], static_cast<std::uint32_t>(batch.size() - end - header_bytes));
  store_little_endian(&batch[end + header_bytes], records_before);
  return count;
}

std::uint64_t records_after(std::string_view records, std::uint64_t before) {
  std::uint64_t count = 0;
  while (const auto record = take_record(records)) {
    if (record->type != RecordType::contents) {
      ++count;
    } else if (record->fields.size() >= count_bytes) {
      before = load_little_endian<std::uint64_t>(record->fields);
    }
  }
  return before + count;
}

}  // namespace sallyport::audit
