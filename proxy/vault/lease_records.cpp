#include "proxy/vault/lease_records.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstring>
#include <memory>

#include "proxy/base/crypto.hpp"
#include "proxy/base/log.hpp"
#include "proxy/base/stored.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::vault {
namespace {

constexpr StoredFormat format{"sallyport-lease", 1};
constexpr std::size_t max_record_bytes = 16 << 10;

// A process holds one byte of the lock file while it lives. The byte's offset is its name.
struct flock byte_of(std::uint64_t owner) {
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(owner), .l_len = 1};
}

bool has_ended(int lock, std::uint64_t owner) {
  struct flock byte = byte_of(owner);
  return fcntl(lock, F_OFD_GETLK, &byte) == 0 && byte.l_type == F_UNLCK;
}

UniqueFd open_lock(const std::string& folder) {
  return UniqueFd(open((folder + "/lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
}

}  // namespace

LeaseRecords::LeaseRecords(std::string state_dir, std::string_view address, std::string_view name_space)
    : state_dir_(std::move(state_dir)), vault_(concat(address, "\n", name_space, "\n")) {}

Status LeaseRecords::claim() {
  const auto folder = make_state_folder(state_dir_, "leases");
  if (!folder) return folder.error();
  if (lock_) return Done{};
  std::memcpy(&owner_, random_bytes(sizeof owner_).data(), sizeof owner_);
  owner_ >>= 2;
  UniqueFd lock = open_lock(*folder);
  struct flock byte = byte_of(owner_);
  if (!lock || fcntl(lock.get(), F_OFD_SETLK, &byte) != 0) return system_error("cannot lock the record of leases");
  lock_ = std::move(lock);
  return Done{};
}

Result<LeaseRecord> LeaseRecords::add(std::string_view id) {
  std::unique_lock lock(mutex_);
  if (const Status claimed = claim(); !claimed) return claimed.error();
  LeaseRecord record{concat(state_dir_, "/leases/", std::to_string(owner_), "-", std::to_string(++serial_)),
                     std::string(id)};
  lock.unlock();
  const Status written = write_file_atomically(record.file, concat(format.heading(), vault_, id, "\n"), 0600);
  if (!written) return written.error();
  return record;
}

void LeaseRecords::remove(const LeaseRecord& record) {
  unlink(record.file.c_str());
}

std::vector<LeaseRecord> LeaseRecords::orphans() {
  std::vector<LeaseRecord> found;
  const std::string folder = state_dir_ + "/leases";
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  if (!listing) return found;
  const UniqueFd lock = open_lock(folder);
  while (const dirent* entry = readdir(listing.get())) {
    std::string_view serial = entry->d_name;
    const auto owner = parse_decimal(take_until(serial, '-'));
    if (!owner || !parse_decimal(serial) || !has_ended(lock.get(), *owner)) continue;
    const std::string file = concat(folder, "/", entry->d_name);
    const auto content = read_file(file, max_record_bytes);
    if (!content) continue;  // Another process has just dealt with it.
    const auto body = format.body_of(*content, file);
    if (body && body->starts_with(vault_)) {
      std::string_view rest = body->substr(vault_.size());
      found.push_back({file, std::string(take_until(rest, '\n'))});
    } else if (const std::lock_guard guard(mutex_); !body && !std::exchange(warned_, true)) {
      log::warn(concat("a lease is left as it is: ", body.error().message));
    }
  }
  return found;
}

}  // namespace sallyport::vault
