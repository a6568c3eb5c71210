// Brings written files to the disk, off the workers.
#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "proxy/base/file.hpp"

namespace sallyport::audit {

struct SyncedFile {
  UniqueFd fd;
  std::atomic<bool> dirty = true;
  std::atomic<int> failure = 0;  // The errno of a sync that failed, until its writer takes it.
};

class Syncer {
 public:
  // Syncs one last time.
  ~Syncer();

  // Syncs the file or folder now and then, whenever it is dirty, until the caller lets go of it.
  std::shared_ptr<SyncedFile> watch(UniqueFd fd);

 private:
  void run();

  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopping_ = false;
  std::vector<std::shared_ptr<SyncedFile>> added_;
  std::thread thread_;
};

}  // namespace sallyport::audit
