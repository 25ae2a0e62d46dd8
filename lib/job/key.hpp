#pragma once

#include <colane/base/options.hpp>
#include <colane/job/wire.hpp>

#include <array>
#include <string>
#include <string_view>

namespace colane::job {

/// A key, a nonce, a proof or the digest of a name.
using token = std::array<unsigned char, 32>;

token random_token();
token digest(std::string_view text);
/// What only a holder of `key` can say about `message`.
token sign(const token& key, const_bytes message);
/// Takes the same time wherever the two differ.
bool same_secret(const token& one, const token& other) noexcept;
std::string to_hex(const token& value);

/// The `key` setting, else this user's key file, which is made on first use. Throws if others can read that file.
token configured_key(const options& settings);

}  // namespace colane::job
