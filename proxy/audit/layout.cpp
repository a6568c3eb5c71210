#include "proxy/audit/layout.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <chrono>

#include "proxy/base/crypto.hpp"
#include "proxy/base/file.hpp"
#include "proxy/base/text.hpp"
#include "proxy/vault/stored.hpp"

namespace sallyport::audit {
namespace {

constexpr vault::StoredFormat key_format{"sallyport-journal-key", 1};
constexpr vault::StoredFormat index_format{"sallyport-journal", 1};
constexpr std::size_t key_bytes = 32;
constexpr std::size_t max_line_bytes = 1024;
constexpr std::size_t max_index_bytes = 1 << 30;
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

template <class Number>
Result<std::vector<Number>> list(const std::string& folder, std::optional<Number> (*parse)(std::string_view)) {
  DIR* listing = opendir(folder.c_str());
  if (listing == nullptr) return system_error("cannot read " + printable(folder));
  std::vector<Number> numbers;
  while (const dirent* entry = readdir(listing)) {
    if (const auto number = parse(entry->d_name)) numbers.push_back(*number);
  }
  closedir(listing);
  std::ranges::sort(numbers);
  return numbers;
}

// A line's seal covers the line before it, so that a removed line shows.
std::string seal_of(const Secret& index_key, std::string_view previous_line, std::string_view text) {
  return hex_encode(view_of(hmac_sha256(index_key.reveal(), concat(previous_line, "\n", text))).substr(0, 16));
}

std::string read_at(int fd, off_t offset, std::size_t size) {
  std::string bytes(size, '\0');
  bytes.resize(std::max<ssize_t>(pread(fd, bytes.data(), size, offset), 0));
  return bytes;
}

}  // namespace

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
  const auto lock = lock_file(folder_ + "/lock");
  if (!lock) return lock.error();
  if (!vault::is_missing(index_file())) {
    if (!vault::is_missing(key_file())) return read_key();
    return Error{concat("the journal's key ", printable(key_file()),
                        " is missing; restore it, or move its folder away to start a new journal")};
  }
  if (vault::is_missing(key_file())) {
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

Status Layout::add_to_index(const Secret& key, IndexEntry entry) const {
  const auto lock = lock_file(folder_ + "/lock");
  if (!lock) return lock.error();
  const std::string path = index_file();
  const UniqueFd file(open(path.c_str(), O_RDWR | O_APPEND | O_CLOEXEC));
  if (!file) return system_error("cannot write " + printable(path));
  const std::string head = read_at(file.get(), 0, max_line_bytes);
  if (const auto body = index_format.body_of(head, path); !body) return body.error();

  // A full disk or a power cut may have left half a line at the end.
  const off_t tail_at = std::max<off_t>(lseek(file.get(), 0, SEEK_END) - off_t{2 * max_line_bytes}, 0);
  std::string tail = read_at(file.get(), tail_at, 2 * max_line_bytes);
  const std::size_t last_newline = tail.rfind('\n');
  if (last_newline == std::string::npos) return Error{printable(path) + " is damaged"};
  if (last_newline + 1 != tail.size() && ftruncate(file.get(), tail_at + static_cast<off_t>(last_newline) + 1) != 0) {
    return system_error("cannot repair " + printable(path));
  }
  tail.resize(last_newline);
  const std::string previous = tail.substr(tail.rfind('\n') + 1);
  const std::string text = concat("chain ", chain_name(entry.chain), " ", std::to_string(entry.created_ms));
  return write_all(file.get(), concat(text, " ", seal_of(derive_key(key, "index"), previous, text), "\n"), path);
}

Result<Index> Layout::read_index(const Secret& key) const {
  const auto content = read_file(index_file(), max_index_bytes);
  if (!content) return content.error();
  auto rest = index_format.body_of(*content, index_file());
  if (!rest) return rest.error();
  const Secret index_key = key.empty() ? Secret() : derive_key(key, "index");
  Index index;
  std::string_view previous = std::string_view(*content).substr(0, content->find('\n'));
  for (std::size_t number = 2; rest->find('\n') != std::string_view::npos; ++number) {
    const std::string_view line = take_until(*rest, '\n');
    std::string_view text = line.substr(0, line.rfind(' '));
    const bool sealed = key.empty() || line.substr(text.size()) == " " + seal_of(index_key, previous, text);
    if (!sealed && !index.first_bad_line) index.first_bad_line = number;
    previous = line;
    if (take_until(text, ' ') != "chain") continue;
    const auto chain = parse_chain_name(take_until(text, ' '));
    const auto created = parse_decimal(take_until(text, ' '));
    if (chain && created) index.chains.push_back({*chain, sealed ? static_cast<std::int64_t>(*created) : 0});
  }
  return index;
}

Result<std::vector<std::uint64_t>> Layout::list_chains() const {
  return list(folder_, parse_chain_name);
}

Result<std::vector<std::uint32_t>> Layout::list_segments(std::uint64_t chain) const {
  return list(chain_folder(chain), parse_segment_name);
}

}  // namespace sallyport::audit
