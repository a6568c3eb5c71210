#include "proxy/audit/syncer.hpp"

#include <unistd.h>

#include <algorithm>

#include "proxy/base/log.hpp"
#include "proxy/vault/background.hpp"

namespace sallyport::audit {
namespace {

constexpr std::chrono::seconds sync_interval{1};

// Returns whether the file needs no more watching.
bool sync_file(const std::shared_ptr<SyncedFile>& file) {
  const bool abandoned = file.use_count() == 1;
  if (file->dirty.exchange(false) && fdatasync(file->fd.get()) != 0 && errno != EINVAL) {
    const int code = errno;
    file->failure = code;
    log::error(system_error("cannot sync the audit journal", code).message);
  }
  return abandoned;
}

}  // namespace

Syncer::~Syncer() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

std::shared_ptr<SyncedFile> Syncer::watch(UniqueFd fd) {
  auto file = std::make_shared<SyncedFile>();
  file->fd = std::move(fd);
  const std::lock_guard lock(mutex_);
  added_.push_back(file);
  if (!thread_.joinable()) thread_ = vault::start_background_thread([this] { run(); });
  return file;
}

void Syncer::run() {
  std::vector<std::shared_ptr<SyncedFile>> files;
  for (bool last = false; !last;) {
    {
      std::unique_lock lock(mutex_);
      last = wake_.wait_for(lock, sync_interval, [this] { return stopping_; });
      std::ranges::move(added_, std::back_inserter(files));
      added_.clear();
    }
    std::erase_if(files, sync_file);
  }
}

}  // namespace sallyport::audit
