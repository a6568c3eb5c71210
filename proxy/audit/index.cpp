#include "proxy/audit/index.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "proxy/base/stored.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::audit {
namespace {

constexpr std::size_t max_line_bytes = 1024;
constexpr std::size_t max_index_bytes = 1 << 30;
constexpr std::size_t tolerated_lines = 1000;  // Outdated ones, beyond as many as are needed.

// A line's seal covers the line before it, so that a removed line shows.
std::string sealed_line(Sealer& sealer, std::string_view previous_line, std::string_view text) {
  const Seal seal = sealer.seal(concat(previous_line, "\n", text));
  return concat(text, " ", hex_encode({seal.data(), seal.size()}));
}

}  // namespace

std::string chain_line(std::uint64_t chain, std::int64_t created_ms) {
  return concat("chain ", chain_name(chain), " ", std::to_string(created_ms));
}

std::string trimmed_line(std::uint64_t chain, std::uint32_t first_segment) {
  return concat("trimmed ", chain_name(chain), " ", std::to_string(first_segment));
}

Status add_to_index(const Layout& layout, const Secret& key, std::string_view text) {
  const auto lock = lock_file(layout.lock_file());
  if (!lock) return lock.error();
  const std::string path = layout.index_file();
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
  Sealer sealer(derive_key(key, "index"));
  return write_all(file.get(), sealed_line(sealer, tail.substr(tail.rfind('\n') + 1), text) + "\n", path);
}

Index::Index(Layout layout, const Secret& key) : layout_(std::move(layout)) {
  if (!key.empty()) sealer_.emplace(derive_key(key, "index"));
}

Result<bool> Index::refresh() {
  const std::string path = layout_.index_file();
  struct stat named{}, held{};
  if (stat(path.c_str(), &named) != 0) {
    return errno == ENOENT ? Result<bool>(false) : system_error("cannot read " + printable(path));
  }
  if (!file_ || fstat(file_.get(), &held) != 0 || held.st_ino != named.st_ino ||
      std::cmp_less(held.st_size, known_.bytes)) {
    known_ = {};
    file_.reset(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file_ || fstat(file_.get(), &held) != 0) return system_error("cannot read " + printable(path));
  }
  if (std::cmp_greater(held.st_size, max_index_bytes)) return Error{printable(path) + " is larger than 1 GiB"};
  const std::string added = read_at(file_.get(), known_.bytes, held.st_size - known_.bytes);
  if (known_.lines == 0) {
    if (const auto body = index_format.body_of(added, path); !body) return body.error();
  }
  std::string_view rest = std::string_view(added).substr(0, added.rfind('\n') + 1);
  const bool changed = !rest.empty();
  known_.bytes += rest.size();
  while (!rest.empty()) {
    const std::string_view line = take_until(rest, '\n');
    if (++known_.lines > 1) take_in(line);
    known_.last_line = line;
  }
  return changed;
}

void Index::take_in(std::string_view line) {
  const std::string_view text = line.substr(0, line.rfind(' '));
  const bool sealed = !sealer_ || line == sealed_line(*sealer_, known_.last_line, text);
  if (!sealed && !known_.first_bad_line) known_.first_bad_line = known_.lines;
  std::string_view words = text;
  const std::string_view kind = take_until(words, ' '), first = take_until(words, ' ');
  const auto chain = parse_chain_name(first);
  const auto number = parse_decimal(take_until(words, ' '));
  if (kind == "chain" && chain && number) {
    const Ordinal ordinal = known_.next++;
    if (!known_.ordinals.emplace(*chain, ordinal).second) return;
    known_.chains[ordinal] = {*chain, sealed ? static_cast<std::int64_t>(*number) : 0};
    known_.unclosed.insert(ordinal);
  }
  // A forged line may make us look for a chain, but never excuse a loss.
  if (!sealed) return;
  if (kind == "next") known_.next = std::max(known_.next, parse_decimal(first).value_or(0));
  if (kind == "retired") known_.retired_until_ms = static_cast<std::int64_t>(parse_decimal(first).value_or(0));
  if (kind == "trimmed" && chain && number && find(*chain) != nullptr) {
    known_.chains[known_.ordinals[*chain]].first_segment = static_cast<std::uint32_t>(*number);
  }
  if (const auto checkpoint = Checkpoint::parse(text)) take_in_checkpoint(*checkpoint);
}

void Index::take_in_checkpoint(const Checkpoint& checkpoint) {
  const auto ordinal = known_.ordinals.find(checkpoint.chain);
  if (ordinal == known_.ordinals.end() || !known_.unclosed.contains(ordinal->second)) return;
  known_.chains[ordinal->second].checkpoint = checkpoint;
  if (checkpoint.closes) known_.unclosed.erase(ordinal->second);
}

void Index::sync() const {
  if (file_) fdatasync(file_.get());
}

const IndexedChain* Index::find(std::uint64_t chain) const {
  const auto ordinal = known_.ordinals.find(chain);
  return ordinal == known_.ordinals.end() ? nullptr : &known_.chains.at(ordinal->second);
}

std::optional<std::string> Index::fault() const {
  if (!known_.first_bad_line) return std::nullopt;
  return concat(printable(layout_.index_file()), " was changed or damaged at line ",
                std::to_string(*known_.first_bad_line));
}

Status Index::compact() {
  const auto kept = std::ranges::count_if(known_.chains, [](const auto& each) { return !each.second.retired(); });
  if (!sealer_ || known_.lines < 4 * static_cast<std::size_t>(kept) + tolerated_lines) return Done{};
  const auto lock = lock_file(layout_.lock_file());
  if (!lock) return lock.error();
  if (const auto read = refresh(); !read) return read.error();
  if (known_.first_bad_line) return Done{};

  std::string content = index_format.heading(), previous = content.substr(0, content.size() - 1);
  const auto add = [&](std::string_view text) {
    previous = sealed_line(*sealer_, previous, text);
    content.append(previous).push_back('\n');
  };
  Ordinal next = 0;
  std::int64_t retired_until = known_.retired_until_ms;
  for (const auto& [ordinal, entry] : known_.chains) {
    if (entry.retired() && is_missing(layout_.chain_folder(entry.chain))) {
      retired_until = std::max(retired_until, entry.checkpoint->time_ms);
      continue;
    }
    if (std::exchange(next, ordinal + 1) != ordinal) add("next " + std::to_string(ordinal));
    add(chain_line(entry.chain, entry.created_ms));
    if (entry.checkpoint) add(entry.checkpoint->text());
    if (entry.first_segment > 1) add(trimmed_line(entry.chain, entry.first_segment));
  }
  add("next " + std::to_string(known_.next));
  add("retired " + std::to_string(retired_until));
  return write_file_atomically(layout_.index_file(), content, 0600);
}

}  // namespace sallyport::audit
