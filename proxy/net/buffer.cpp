#include "proxy/net/buffer.hpp"

#include <algorithm>
#include <cstring>
#include <memory>
#include <new>
#include <utility>
#include <vector>

namespace sallyport::net {
namespace {

// Most messages fit the small size, which keeps hundreds of them within the processor's cache.
constexpr std::size_t small_size = 2048;
// A batch, one more TLS record, and the framing around them.
constexpr std::size_t block_size = batch_size + std::size_t{20} * 1024;
// OpenSSL's buffers start a page, as ours would. On AMD's Zen 3, glibc copies many times slower to an address that is
// just past its source within a page (glibc bug 30994), so a large queue starts further in where it has the room.
constexpr std::size_t head_start = 1024;
#ifdef __SANITIZE_ADDRESS__
constexpr std::size_t kept_blocks = 0;
#else
constexpr std::size_t kept_blocks = 64;
#endif

thread_local std::vector<std::unique_ptr<char[]>> free_blocks;
thread_local std::size_t unused_blocks = 0;  // The fewest that were free since `release_unused_blocks`.

char* allocate(std::size_t capacity) {
  if (capacity != block_size || free_blocks.empty()) return new char[capacity];
  char* block = free_blocks.back().release();
  free_blocks.pop_back();
  unused_blocks = std::min(unused_blocks, free_blocks.size());
  return block;
}

}  // namespace

void release_unused_blocks() {
  free_blocks.resize(free_blocks.size() - unused_blocks);
  unused_blocks = free_blocks.size();
}

void Buffer::make_room(std::size_t count) {
  const std::size_t held = size();
  if (wipes_) farthest_ = std::max(farthest_, end_);
  const auto start_in = [&](std::size_t capacity) {
    return capacity >= block_size && capacity - held - count >= head_start ? head_start : 0;
  };
  if (capacity_ - held < count) {
    const std::size_t capacity =
        held + count <= small_size ? small_size : std::max({block_size, held + count, std::size_t{capacity_} * 2});
    if (capacity > UINT32_MAX) throw std::bad_alloc();
    char* larger = allocate(capacity);
    std::copy_n(data(), held, larger + start_in(capacity));
    clear();
    data_ = larger;
    capacity_ = static_cast<std::uint32_t>(capacity);
  } else if (held > 0) {
    std::memmove(data_ + start_in(capacity_), data(), held);
  }
  begin_ = static_cast<std::uint32_t>(start_in(capacity_));
  end_ = begin_ + static_cast<std::uint32_t>(held);
}

void Buffer::give_back() {
  if (wipes_) explicit_bzero(data_, std::max(std::exchange(farthest_, 0), end_));
  std::unique_ptr<char[]> block(std::exchange(data_, nullptr));
  if (capacity_ == block_size && free_blocks.size() < kept_blocks) free_blocks.push_back(std::move(block));
  capacity_ = begin_ = end_ = 0;
}

void Buffer::swap(Buffer& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(capacity_, other.capacity_);
  std::swap(begin_, other.begin_);
  std::swap(end_, other.end_);
  std::swap(farthest_, other.farthest_);
  std::swap(wipes_, other.wipes_);
}

}  // namespace sallyport::net
