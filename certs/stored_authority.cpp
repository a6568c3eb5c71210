#include "certs/stored_authority.hpp"

#include <unistd.h>

#include "certs/x509.hpp"
#include "proxy/base/file.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::certs {
namespace {

constexpr std::string_view format_name = "sallyport-ca";
constexpr std::size_t max_manifest_bytes = 4096;

bool is_missing(const std::string& path) {
  return access(path.c_str(), F_OK) != 0 && errno == ENOENT;
}

Status make_first_generation(const std::string& folder) {
  const auto key = generate_key();
  if (!key) return key.error();
  const auto root = make_root(*key, std::time(nullptr));
  if (!root) return root.error();
  if (Status written = write_file_atomically(folder + "/1.key", to_pem(*key).reveal(), 0600); !written) return written;
  return write_file_atomically(folder + "/1.pem", to_pem(*root), 0644);
}

// The manifest is written last, so no process uses a CA that is half made.
Status create(const std::string& folder) {
  const auto lock = lock_file(folder + "/lock");
  if (!lock) return lock.error();
  if (!is_missing(folder + "/manifest")) return Done{};
  if (is_missing(folder + "/1.pem")) {
    if (Status made = make_first_generation(folder); !made) return made;
  }
  return write_file_atomically(folder + "/manifest", concat(format_name, " 1\nsign 1\n"), 0600);
}

Result<StoredAuthority> read_generations(const std::string& folder, std::string_view lines) {
  const Error damaged{printable(folder) + "/manifest is damaged"};
  std::string_view version = take_until(lines, '\n');
  if (take_until(version, ' ') != format_name || !parse_decimal(version)) return damaged;
  if (version != "1") {
    return Error{
        concat(printable(folder), " has format version ", version, ", which needs a newer release of Sallyport")};
  }
  StoredAuthority stored{folder};
  while (!lines.empty()) {
    std::string_view generation = take_until(lines, '\n');
    const std::string_view role = take_until(generation, ' ');
    if ((role != "sign" && role != "trust") || !parse_decimal(generation)) return damaged;
    auto certificate = read_file(concat(folder, "/", generation, ".pem"), max_pem_bytes);
    if (!certificate) return certificate.error();
    if (role == "trust") {
      stored.also_trusted_pem += *certificate;
      continue;
    }
    auto key = read_file(concat(folder, "/", generation, ".key"), max_pem_bytes);
    if (!key) return key.error();
    stored.certificate_pem = *std::move(certificate);
    stored.key_pem = Secret::take(*key);
  }
  return stored;
}

}  // namespace

Result<StoredAuthority> open_stored_authority(const std::string& state_dir) {
  const std::string folder = state_dir + "/ca";
  for (const std::string& each : {state_dir, folder}) {
    if (const Status made = make_private_folder(each); !made) return made.error();
  }
  const std::string path = folder + "/manifest";
  if (is_missing(path)) {
    if (const Status made = create(folder); !made) return made.error();
  }
  const auto manifest = read_file(path, max_manifest_bytes);
  if (!manifest) return manifest.error();
  return read_generations(folder, *manifest);
}

}  // namespace sallyport::certs
