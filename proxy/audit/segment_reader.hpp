// Reads the batches of one segment, past torn and damaged parts.
#pragma once

#include <functional>

#include "proxy/audit/segment.hpp"
#include "proxy/base/result.hpp"

namespace sallyport::audit {

// Told of each missing or damaged part of the journal, in a sentence.
using FaultHandler = std::function<void(const std::string&)>;

struct Batch {
  std::int64_t time_ms = 0;
  std::string_view records;  // Valid until the next call of its reader.
};

// It keeps no descriptor open, since thousands of chains may be read together.
class SegmentReader {
 public:
  // With no `sealer`, nothing is verified.
  SegmentReader(std::string path, Sealer* sealer, const FaultHandler& on_fault)
      : path_(std::move(path)), sealer_(sealer), on_fault_(&on_fault) {}

  // Nothing if it is torn or damaged. An error if it cannot be read, or is of a newer version.
  Result<std::optional<SegmentHeader>> read_header();
  // Takes in what was added since the last call. Reading stops there, however fast the writer is.
  Status catch_up();
  // Nothing at the end, or before a batch that is not whole yet.
  Result<std::optional<Batch>> next();
  void release_memory();

  // Whether `next` has passed every byte.
  bool exhausted() const { return offset_ == size_; }
  std::uint64_t offset() const { return offset_; }
  const Seal& last_seal() const { return last_seal_; }
  // Reports the segment's first fault only.
  void report(std::string_view what);

 private:
  // Shorter than `size` at the end of the file.
  Result<std::string_view> view(std::uint64_t offset, std::size_t size);
  Result<bool> only_zeros_remain();

  std::string path_;
  Sealer* sealer_;
  const FaultHandler* on_fault_;
  std::uint64_t size_ = 0, offset_ = segment_header_bytes;
  Seal last_seal_{};
  bool reported_ = false;
  std::string window_;
  std::uint64_t window_offset_ = 0;
};

}  // namespace sallyport::audit
