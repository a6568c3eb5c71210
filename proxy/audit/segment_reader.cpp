#include "proxy/audit/segment_reader.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "proxy/base/file.hpp"
#include "proxy/base/stored.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::audit {
namespace {

constexpr std::size_t window_bytes = 64 << 10;

}  // namespace

Status SegmentReader::catch_up() {
  struct stat status{};
  if (stat(path_.c_str(), &status) != 0) return system_error("cannot read " + printable(path_));
  size_ = status.st_size;
  // A writer takes back a batch that it could not finish, so bytes past the last whole one may have changed.
  release_memory();
  return Done{};
}

void SegmentReader::release_memory() {
  std::string().swap(window_);
}

void SegmentReader::report(std::string_view what) {
  if (!std::exchange(reported_, true)) (*on_fault_)(concat(printable(path_), " ", what));
}

Result<std::string_view> SegmentReader::view(std::uint64_t offset, std::size_t size) {
  if (offset >= size_) return std::string_view();
  size = std::min<std::uint64_t>(size, size_ - offset);
  if (offset < window_offset_ || offset + size > window_offset_ + window_.size()) {
    const UniqueFd file(open(path_.c_str(), O_RDONLY | O_CLOEXEC));
    window_.resize(std::min<std::uint64_t>(std::max(size, window_bytes), size_ - offset));
    const ssize_t count = file ? pread(file.get(), window_.data(), window_.size(), static_cast<off_t>(offset)) : -1;
    if (count < 0) return system_error("cannot read " + printable(path_));
    window_.resize(count);
    window_offset_ = offset;
  }
  return std::string_view(window_).substr(offset - window_offset_, size);
}

Result<std::optional<SegmentHeader>> SegmentReader::read_header() {
  if (const Status measured = catch_up(); !measured) return measured.error();
  const auto bytes = view(0, segment_header_bytes);
  if (!bytes) return bytes.error();
  // A power cut can leave a new segment empty or full of zeros.
  if (bytes->size() < segment_header_bytes || bytes->find_first_not_of('\0') == std::string_view::npos) {
    return std::nullopt;
  }
  const auto header = SegmentHeader::decode(*bytes);
  if (header && header->version > segment_version) return written_by_newer_release(path_, header->version);
  bytes->copy(last_seal_.data(), seal_bytes, segment_header_bytes - seal_bytes);
  if (header && (sealer_ == nullptr || sealer_->verifies(*bytes))) return header;
  report("has a damaged header, or was written with another key");
  return std::nullopt;
}

Result<bool> SegmentReader::only_zeros_remain() {
  for (std::uint64_t at = offset_; at < size_; at += window_bytes) {
    const auto bytes = view(at, window_bytes);
    if (!bytes) return bytes.error();
    if (bytes->find_first_not_of('\0') != std::string_view::npos) return false;
  }
  return true;
}

Result<std::optional<Batch>> SegmentReader::next() {
  for (bool searching = false;;) {
    const auto head = view(offset_, batch_header_bytes);
    if (!head) return head.error();
    if (head->size() < batch_header_bytes) return std::nullopt;
    const auto header = BatchHeader::decode(*head);
    if (!header) {
      if (!std::exchange(searching, true)) {
        const auto torn = only_zeros_remain();
        if (!torn) return torn.error();
        if (*torn) return std::nullopt;
        report(concat("is damaged at byte ", std::to_string(offset_)));
      }
      ++offset_;
      continue;
    }
    const std::size_t sealed_size = seal_bytes + batch_header_bytes + header->size + seal_bytes;
    const auto sealed = view(offset_ - seal_bytes, sealed_size);
    if (!sealed) return sealed.error();
    if (sealed->size() < sealed_size) return std::nullopt;
    const std::uint64_t start = std::exchange(offset_, offset_ + sealed_size - seal_bytes);
    sealed->copy(last_seal_.data(), seal_bytes, sealed_size - seal_bytes);
    if (sealer_ == nullptr || sealer_->verifies(*sealed)) {
      return Batch{header->time_ms, sealed->substr(seal_bytes + batch_header_bytes, header->size)};
    }
    report(concat("was changed or damaged in the batch at byte ", std::to_string(start)));
  }
}

}  // namespace sallyport::audit
