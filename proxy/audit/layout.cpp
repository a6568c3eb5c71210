#include "proxy/audit/layout.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <chrono>

#include "proxy/base/crypto.hpp"
#include "proxy/base/file.hpp"
#include "proxy/base/stored.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::audit {
namespace {

constexpr StoredFormat key_format{"sallyport-journal-key", 1};
constexpr std::size_t key_bytes = 32;
constexpr std::size_t max_line_bytes = 1024;
constexpr std::size_t chain_digits = 16, segment_digits = 8;
constexpr std::string_view segment_ending = ".seg";

std::string padded(std::uint64_t value, int base, std::size_t digits) {
  std::array<char, 20> text{};
  const std::string_view written(text.data(), std::to_chars(text.begin(), text.end(), value, base).ptr);
  return std::string(digits - std::min(digits, written.size()), '0').append(written);
}

std::optional<std::uint32_t> parse_segment_name(std::string_view name) {
  if (name.size() != segment_digits + segment_ending.size() || !name.ends_with(segment_ending)) return std::nullopt;
  const auto number = parse_decimal(name.substr(0, segment_digits));
  if (!number) return std::nullopt;
  return static_cast<std::uint32_t>(*number);
}

std::optional<std::string> parse_cursor_name(std::string_view name) {
  constexpr std::string_view ending = ".cursor";
  if (!name.ends_with(ending)) return std::nullopt;
  return std::string(name.substr(0, name.size() - ending.size()));
}

template <class Number>
Result<std::vector<Number>> list(const std::string& folder, std::optional<Number> (*parse)(std::string_view)) {
  DIR* listing = opendir(folder.c_str());
  if (listing == nullptr && errno == ENOENT) return std::vector<Number>();
  if (listing == nullptr) return system_error("cannot read " + printable(folder));
  std::vector<Number> numbers;
  while (const dirent* entry = readdir(listing)) {
    if (const auto number = parse(entry->d_name)) numbers.push_back(*number);
  }
  closedir(listing);
  std::ranges::sort(numbers);
  return numbers;
}

}  // namespace

std::string read_at(int fd, std::uint64_t offset, std::size_t size) {
  std::string bytes(size, '\0');
  bytes.resize(std::max<ssize_t>(pread(fd, bytes.data(), size, static_cast<off_t>(offset)), 0));
  return bytes;
}

std::int64_t now_ms() {
  using namespace std::chrono;
  return duration_cast<milliseconds>(system_clock::now().time_since_epoch()).count();
}

std::string chain_name(std::uint64_t chain) {
  return padded(chain, 16, chain_digits);
}

std::optional<std::uint64_t> parse_chain_name(std::string_view name) {
  std::uint64_t chain = 0;
  for (const char digit : name) chain = chain << 4 | (hex_value(digit) & 15);
  if (name != chain_name(chain)) return std::nullopt;
  return chain;
}

Secret derive_key(const Secret& journal_key, std::string_view purpose) {
  std::string derived(view_of(hmac_sha256(journal_key.reveal(), purpose)));
  return Secret::take(derived);
}

std::string Layout::segment_file(std::uint64_t chain, std::uint32_t number) const {
  return concat(chain_folder(chain), "/", padded(number, 10, segment_digits), segment_ending);
}

Result<Secret> Layout::prepare() const {
  const auto lock = sallyport::lock_file(lock_file());
  if (!lock) return lock.error();
  if (!is_missing(index_file())) {
    if (!is_missing(key_file())) return read_key();
    return Error{concat("the journal's key ", printable(key_file()),
                        " is missing; restore it, or move its folder away to start a new journal")};
  }
  if (is_missing(key_file())) {
    std::string content = key_format.heading() + random_bytes(key_bytes);
    const Secret file = Secret::take(content);
    if (const Status written = write_file_atomically(key_file(), file.reveal(), 0600); !written) return written.error();
  }
  if (const Status made = write_file_atomically(index_file(), index_format.heading(), 0600); !made) return made.error();
  return read_key();
}

Result<Secret> Layout::read_key() const {
  auto content = read_file(key_file(), max_line_bytes);
  if (!content) return content.error();
  const Secret file = Secret::take(*content);
  const auto key = key_format.body_of(file.reveal(), key_file());
  if (!key) return key.error();
  if (key->size() != key_bytes) return Error{printable(key_file()) + " is damaged"};
  return Secret(*key);
}

bool Layout::has_writer(std::uint64_t chain) const {
  const UniqueFd held(open(chain_folder(chain).c_str(), O_RDONLY | O_CLOEXEC));
  // In doubt it has one, so that a live chain is never closed.
  return held ? flock(held.get(), LOCK_SH | LOCK_NB) != 0 : errno != ENOENT;
}

UniqueFd Layout::hold_off_retention() const {
  UniqueFd held(open(folder_.c_str(), O_RDONLY | O_CLOEXEC));
  if (held) TEMP_FAILURE_RETRY(flock(held.get(), LOCK_SH));
  return held;
}

Result<std::vector<std::string>> Layout::list_cursors() const {
  return list(export_folder(), parse_cursor_name);
}

Result<std::vector<std::uint64_t>> Layout::list_chains() const {
  return list(folder_, parse_chain_name);
}

Result<std::vector<std::uint32_t>> Layout::list_segments(std::uint64_t chain) const {
  return list(chain_folder(chain), parse_segment_name);
}

}  // namespace sallyport::audit
