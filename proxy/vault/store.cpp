#include "proxy/vault/store.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <ctime>
#include <map>

#include "policy/file/secret_ref.hpp"
#include "proxy/base/crypto.hpp"
#include "proxy/base/file.hpp"
#include "proxy/base/stored.hpp"
#include "proxy/base/text.hpp"
#include "proxy/vault/cipher.hpp"
#include "proxy/vault/value.hpp"

namespace sallyport::vault {
namespace {

constexpr StoredFormat format{"sallyport-vault", 1};
constexpr std::string_view credential_name = "sallyport-vault-key";
constexpr std::size_t min_key_bytes = 32, max_key_bytes = 4096, key_id_bytes = 8;
constexpr std::size_t max_file_bytes = 16 << 20;

struct Entry {
  std::int64_t updated_at = 0;
  Secret value;
};

struct Contents {
  Secret key;  // Empty until the vault exists.
  std::map<std::string, Entry> entries;
};

std::string secrets_file(const std::string& state_dir) {
  return state_dir + "/vault/secrets";
}

std::string key_file(const std::string& state_dir) {
  return state_dir + "/vault/key";
}

// While the vault is being re-keyed, its file may be under either key.
std::string next_key_file(const std::string& state_dir) {
  return state_dir + "/vault/key.next";
}

std::string id_of(const Secret& key) {
  return {hmac_sha256(key.reveal(), "key id").data(), key_id_bytes};
}

Result<Secret> read_key(const std::string& path) {
  auto content = read_file(path, max_key_bytes);
  if (!content) return content.error();
  const Secret whole = Secret::take(*content);
  // A key that is pasted or re-saved may gain or lose its line ending.
  const std::string_view key = whole.reveal().substr(0, whole.reveal().find_last_not_of("\r\n") + 1);
  if (key.size() < min_key_bytes) return Error{concat("the key ", printable(path), " is shorter than 32 bytes")};
  return Secret(key);
}

// The key with this id, or any key if `id` is empty. The result is empty if there is no key at all.
Result<Secret> find_key(const std::string& state_dir, std::string_view id) {
  const std::string_view credentials = variable("CREDENTIALS_DIRECTORY");
  const std::string own = key_file(state_dir);
  const std::string supplied = credentials.empty() ? "" : concat(credentials, "/", credential_name);
  const std::string next = id.empty() ? "" : next_key_file(state_dir);
  std::string wrong;
  for (const std::string& path : {supplied, next, own}) {
    if (is_missing(path)) continue;
    struct stat status{};
    if (path != supplied && stat(path.c_str(), &status) == 0 && (status.st_mode & 077) != 0) {
      return Error{concat("other users may read the vault's key; run: chmod 600 ", printable(shell_quote(path)))};
    }
    auto key = read_key(path);
    if (!key || id.empty() || id_of(*key) == id) return key;
    wrong = path;
  }
  if (wrong.empty()) return Secret();
  return Error{concat(printable(wrong), " is not the key of ", printable(secrets_file(state_dir)))};
}

Result<Secret> write_new_key(const std::string& path) {
  std::string random = random_bytes(min_key_bytes);
  std::string text = hex_encode(random);
  wipe(random);
  Secret key = Secret::take(text);
  if (const Status made = write_file_atomically(path, key.reveal(), 0600); !made) return made.error();
  return key;
}

Result<Secret> make_key(const std::string& state_dir) {
  auto found = find_key(state_dir, {});
  if (!found || !found->empty()) return found;
  return write_new_key(key_file(state_dir));
}

// Ends a re-keying, also one that was cut short: the next key stays only if the vault's file is under it.
Status settle_keys(const std::string& state_dir, const Secret& key_in_use) {
  const std::string path = next_key_file(state_dir);
  if (is_missing(path)) return Done{};
  const auto next = read_key(path);
  if (!next) return next.error();
  const bool in_use = next->reveal() == key_in_use.reveal();
  if ((in_use ? std::rename(path.c_str(), key_file(state_dir).c_str()) : unlink(path.c_str())) == 0) return Done{};
  return system_error(concat("cannot move ", printable(path)));
}

bool parse_entries(std::string_view rest, Contents& contents) {
  while (!rest.empty()) {
    std::string_view line = take_until(rest, '\n');
    const std::string name(take_until(line, ' '));
    const auto updated_at = parse_decimal(take_until(line, ' '));
    const auto size = parse_decimal(line);
    if (!updated_at || !size || *size > rest.size()) return false;
    contents.entries[name] = {static_cast<std::int64_t>(*updated_at), Secret(rest.substr(0, *size))};
    rest.remove_prefix(*size);
  }
  return true;
}

Result<Contents> load_locked(const std::string& state_dir) {
  const std::string path = secrets_file(state_dir);
  if (is_missing(path)) return Contents{};
  const auto file = read_file(path, max_file_bytes);
  if (!file) return file.error();
  const auto body = format.body_of(*file, path);
  if (!body) return body.error();
  const Error damaged{printable(path) + " is damaged or was changed; restore it from a backup"};
  if (body->size() < key_id_bytes) return damaged;
  auto key = find_key(state_dir, body->substr(0, key_id_bytes));
  if (!key) return key.error();
  if (key->empty()) {
    return Error{concat("the vault's key is missing: restore ", printable(key_file(state_dir)),
                        ", or supply the systemd credential ", credential_name)};
  }
  const std::string_view sealed = body->substr(key_id_bytes);
  const auto plain = decrypt(*key, std::string_view(*file).substr(0, file->size() - sealed.size()), sealed);
  Contents contents{*std::move(key)};
  if (!plain || !parse_entries(plain->reveal(), contents)) return damaged;
  return contents;
}

// A reader takes no lock, unless it may have met a re-keying between the file and its key.
Result<Contents> load(const std::string& state_dir) {
  auto contents = load_locked(state_dir);
  if (contents) return contents;
  const auto lock = lock_file(state_dir + "/vault/lock");
  return load_locked(state_dir);
}

Status save(const std::string& state_dir, const Contents& contents) {
  constexpr std::size_t max_overhead = 128;  // Of an entry's line besides its name, and of the file.
  std::size_t size = max_overhead;
  for (const auto& [name, entry] : contents.entries) size += name.size() + entry.value.reveal().size() + max_overhead;
  if (size > max_file_bytes) return Error{"the vault would be larger than 16 MiB"};
  std::string plain;
  plain.reserve(size);
  for (const auto& [name, entry] : contents.entries) {
    const std::string_view value = entry.value.reveal();
    plain += concat(name, " ", std::to_string(entry.updated_at), " ", std::to_string(value.size()), "\n");
    plain += value;
  }
  const std::string head = format.heading() + id_of(contents.key);
  return write_file_atomically(secrets_file(state_dir), head + encrypt(contents.key, head, Secret::take(plain)), 0600);
}

Result<UniqueFd> lock_for_change(const std::string& state_dir) {
  const auto folder = make_state_folder(state_dir, "vault");
  if (!folder) return folder.error();
  return lock_file(*folder + "/lock");
}

}  // namespace

Status Store::check_name(std::string_view name) {
  if (policy::is_store_name(name)) return Done{};
  return Error{"a secret's name has up to 255 letters, digits and ._@-/, such as api or team/github"};
}

Result<Secret> Store::get(const std::string& name) const {
  auto secret = get_own(name);
  if (!secret || !secret->empty()) return secret;
  return Error{concat("there is no such secret; add it with: sallyport secret set ", printable(name))};
}

Result<std::vector<Store::Listing>> Store::list() const {
  const auto contents = load(state_dir_);
  if (!contents) return contents.error();
  std::vector<Listing> listings;
  for (const auto& [name, entry] : contents->entries) {
    if (check_name(name)) listings.push_back({name, entry.updated_at});
  }
  return listings;
}

Status Store::set(const std::string& name, const Secret& value) const {
  if (Status named = check_name(name); !named) return named;
  return set_own(name, value);
}

Result<Secret> Store::get_own(const std::string& name) const {
  auto contents = load(state_dir_);
  if (!contents) return contents.error();
  return std::move(contents->entries[name].value);
}

Status Store::set_own(const std::string& name, const Secret& value) const {
  auto checked = make_secret(value.reveal());
  if (!checked) return checked.error();
  const auto lock = lock_for_change(state_dir_);
  if (!lock) return lock.error();
  auto contents = load_locked(state_dir_);
  if (!contents) return contents.error();
  if (contents->key.empty()) {
    auto key = make_key(state_dir_);
    if (!key) return key.error();
    contents->key = *std::move(key);
  }
  contents->entries[name] = {std::time(nullptr), *std::move(checked)};
  return save(state_dir_, *contents);
}

Result<bool> Store::remove(const std::string& name) const {
  if (!check_name(name) || is_missing(secrets_file(state_dir_))) return false;
  const auto lock = lock_for_change(state_dir_);
  if (!lock) return lock.error();
  auto contents = load_locked(state_dir_);
  if (!contents) return contents.error();
  if (contents->entries.erase(name) == 0) return false;
  if (const Status saved = save(state_dir_, *contents); !saved) return saved.error();
  return true;
}

// Each step is one rename, and after each the vault's file has its key beside it.
Result<bool> Store::rekey() const {
  if (is_missing(secrets_file(state_dir_))) return false;
  const auto lock = lock_for_change(state_dir_);
  if (!lock) return lock.error();
  auto contents = load_locked(state_dir_);
  if (!contents) return contents.error();
  if (const Status settled = settle_keys(state_dir_, contents->key); !settled) return settled.error();
  auto key = write_new_key(next_key_file(state_dir_));
  if (!key) return key.error();
  contents->key = *std::move(key);
  Status status = save(state_dir_, *contents);
  if (status) status = settle_keys(state_dir_, contents->key);
  if (!status) return status.error();
  return true;
}

}  // namespace sallyport::vault
