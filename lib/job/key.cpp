#include <colane/job/files.hpp>
#include <colane/job/key.hpp>

#include <sodium.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

namespace colane::job {
namespace {

static_assert(sizeof(token) == crypto_auth_KEYBYTES && sizeof(token) == crypto_auth_BYTES);

void start_sodium() {
  static const bool started = ::sodium_init() >= 0;
  if (!started) throw error(errc::refused, "libsodium cannot start");
}

std::filesystem::path key_folder() {
  const char* const config = std::getenv("XDG_CONFIG_HOME");
  if (config != nullptr && *config != '\0') return std::filesystem::path(config) / "colane";
  const char* const home = std::getenv("HOME");
  if (home != nullptr && *home != '\0') return std::filesystem::path(home) / ".config/colane";
  throw error(errc::invalid_argument, "the job needs a key: set COLANE_KEY, or HOME for a key file");
}

std::string key_from_file() {
  const std::string path = key_folder() / "key";
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) {
    std::error_code shown_by_the_write;
    std::filesystem::create_directories(key_folder(), shown_by_the_write);
    write_private_file(path, to_hex(random_token()) + "\n", if_present::keep);
  } else if (status.st_uid != ::geteuid() || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    throw error(errc::refused, "the key file " + path + " must belong to this user alone: chmod 600 it, or remove it");
  }
  std::string text = read_file(path);
  text.erase(text.find_last_not_of(" \r\n") + 1);
  if (text.empty()) throw error(errc::refused, "the key file " + path + " is empty or unreadable");
  return text;
}

}  // namespace

token random_token() {
  start_sodium();
  token value;
  ::randombytes_buf(value.data(), value.size());
  return value;
}

token digest(std::string_view text) {
  start_sodium();
  token value;
  ::crypto_generichash(value.data(), value.size(), reinterpret_cast<const unsigned char*>(text.data()), text.size(),
                       nullptr, 0);
  return value;
}

token sign(const token& key, const_bytes message) {
  start_sodium();
  token proof;
  ::crypto_auth(proof.data(), reinterpret_cast<const unsigned char*>(message.data()), message.size(), key.data());
  return proof;
}

bool same_secret(const token& one, const token& other) noexcept {
  return ::sodium_memcmp(one.data(), other.data(), one.size()) == 0;
}

std::string to_hex(const token& value) {
  std::array<char, 2 * sizeof value + 1> text{};
  return ::sodium_bin2hex(text.data(), text.size(), value.data(), value.size());
}

token configured_key(const options& settings) {
  return digest(settings.key->empty() ? key_from_file() : *settings.key);
}

}  // namespace colane::job
