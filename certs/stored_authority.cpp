#include "certs/stored_authority.hpp"

#include <unistd.h>

#include <algorithm>
#include <vector>

#include "certs/x509.hpp"
#include "proxy/base/file.hpp"
#include "proxy/base/text.hpp"

namespace sallyport::certs {
namespace {

constexpr std::string_view format_name = "sallyport-ca";
constexpr std::size_t max_manifest_bytes = 4096;
constexpr std::uint64_t most_left_behind = 100;

bool is_missing(const std::string& path) {
  return access(path.c_str(), F_OK) != 0 && errno == ENOENT;
}

struct Manifest {
  std::uint64_t signer = 0;
  std::vector<std::uint64_t> trusted;
};

std::string file_of(const std::string& folder, std::uint64_t generation, std::string_view ending) {
  return concat(folder, "/", std::to_string(generation), ending);
}

Status write_manifest(const std::string& folder, const Manifest& manifest) {
  std::string text = concat(format_name, " 1\nsign ", std::to_string(manifest.signer), "\n");
  for (const std::uint64_t generation : manifest.trusted) text += concat("trust ", std::to_string(generation), "\n");
  return write_file_atomically(folder + "/manifest", text, 0600);
}

Status make_generation(const std::string& folder, std::uint64_t generation) {
  const auto key = generate_key();
  if (!key) return key.error();
  const auto root = make_root(*key, std::time(nullptr));
  if (!root) return root.error();
  if (Status written = write_file_atomically(file_of(folder, generation, ".key"), to_pem(*key).reveal(), 0600);
      !written)
    return written;
  return write_file_atomically(file_of(folder, generation, ".pem"), to_pem(*root), 0644);
}

// The manifest is written last, so no process uses a CA that is half made.
Status create(const std::string& folder) {
  const auto lock = lock_file(folder + "/lock");
  if (!lock) return lock.error();
  if (!is_missing(folder + "/manifest")) return Done{};
  if (is_missing(folder + "/1.pem")) {
    if (Status made = make_generation(folder, 1); !made) return made;
  }
  return write_manifest(folder, {1});
}

Result<Manifest> load_manifest(const std::string& folder) {
  const auto text = read_file(folder + "/manifest", max_manifest_bytes);
  if (!text) return text.error();
  std::string_view lines = *text;
  const Error damaged{printable(folder) + "/manifest is damaged"};
  std::string_view version = take_until(lines, '\n');
  if (take_until(version, ' ') != format_name || !parse_decimal(version)) return damaged;
  if (version != "1") {
    return Error{
        concat(printable(folder), " has format version ", version, ", which needs a newer release of Sallyport")};
  }
  Manifest manifest;
  while (!lines.empty()) {
    std::string_view line = take_until(lines, '\n');
    const std::string_view role = take_until(line, ' ');
    const auto generation = parse_decimal(line);
    if ((role != "sign" && role != "trust") || !generation) return damaged;
    (role == "sign" ? manifest.signer : manifest.trusted.emplace_back()) = *generation;
  }
  if (manifest.signer == 0) return damaged;
  return manifest;
}

Result<StoredAuthority> read_generations(const std::string& folder, const Manifest& manifest) {
  auto certificate = read_file(file_of(folder, manifest.signer, ".pem"), max_pem_bytes);
  if (!certificate) return certificate.error();
  auto key = read_file(file_of(folder, manifest.signer, ".key"), max_pem_bytes);
  if (!key) return key.error();
  StoredAuthority stored{folder, *std::move(certificate), Secret::take(*key)};
  for (const std::uint64_t generation : manifest.trusted) {
    const auto trusted = read_file(file_of(folder, generation, ".pem"), max_pem_bytes);
    if (!trusted) return trusted.error();
    stored.also_trusted_pem += *trusted;
  }
  return stored;
}

Result<StoredAuthority> read_current(const std::string& folder) {
  const auto manifest = load_manifest(folder);
  return manifest ? read_generations(folder, *manifest) : manifest.error();
}

void remove_older_than(std::uint64_t generation, const std::string& folder) {
  for (std::uint64_t old = generation - 1; old > 0 && generation - old <= most_left_behind; --old) {
    for (const std::string_view ending : {".key", ".pem"}) unlink(file_of(folder, old, ending).c_str());
  }
}

Status begin_signing(const std::string& folder, std::uint64_t generation) {
  const auto next = read_generations(folder, {generation});
  if (!next) return next.error();
  const auto usable = CertificateAuthority::supplied(next->certificate_pem, next->key_pem);
  if (!usable) return Error{"the new CA cannot sign: " + usable.error().message};
  if (Status written = write_manifest(folder, {generation}); !written) return written;
  remove_older_than(generation, folder);
  return Done{};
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
  if (auto stored = read_current(folder)) return stored;
  // A rotation may have removed the files that the manifest named.
  const auto lock = lock_file(folder + "/lock");
  return read_current(folder);
}

Result<std::string> read_manifest(const std::string& state_dir) {
  return read_file(state_dir + "/ca/manifest", max_manifest_bytes);
}

Result<Phase> rotate_stored_authority(const std::string& state_dir, std::optional<Phase> wanted) {
  const auto stored = open_stored_authority(state_dir);
  if (!stored) return stored.error();
  const std::string& folder = stored->folder;
  const auto lock = lock_file(folder + "/lock");
  if (!lock) return lock.error();
  auto manifest = load_manifest(folder);
  if (!manifest) return manifest.error();
  remove_older_than(manifest->signer, folder);  // A rotation that was cut short may have left its old key.
  const std::uint64_t newest = manifest->trusted.empty() ? 0 : std::ranges::max(manifest->trusted);
  const bool under_way = newest > manifest->signer;
  const Phase phase = wanted.value_or(under_way ? Phase::sign : Phase::trust);
  if (phase == Phase::sign && !under_way)
    return Error{"no new CA is trusted yet; run `sallyport ca rotate trust` first"};
  Status status = Done{};
  if (phase == Phase::sign) {
    status = begin_signing(folder, newest);
  } else if (!under_way) {
    status = make_generation(folder, manifest->trusted.emplace_back(manifest->signer + 1));
    if (status) status = write_manifest(folder, *manifest);
  }
  if (!status) return status.error();
  return phase;
}

}  // namespace sallyport::certs
