#include "bench/common/remote_data.hpp"

#include <algorithm>
#include <numeric>

namespace bench {
namespace {

constexpr std::size_t accesses_per_group = 64;

void check_numbered(std::span<const word> words) {
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (words[i] != i + 1) wrong_data("word", i);
  }
}

}  // namespace

remote_data::remote_data(const trial& measured)
    : kind_(static_cast<access_kind>(std::ranges::find(access_names, measured.name) - access_names.begin())),
      operations_(kind_ >= access_kind::put_rate ? accesses_per_group : 1),
      memory_(measured.memory.allocate(std::max(measured.size, sizeof(word)) * operations_)),
      words_(reinterpret_cast<word*>(memory_.data.data()), memory_.data.size() / sizeof(word)) {}

void remote_data::prepare(std::span<word> window) const {
  std::ranges::fill(window, 0);
  if (puts()) std::iota(words_.begin(), words_.end(), 1);
  if (gets()) std::iota(window.begin(), window.end(), 1);
}

void remote_data::check_origin() const {
  if (gets()) check_numbered(words_);
}

void remote_data::check_target(std::span<const word> window, word count) const {
  if (puts()) check_numbered(window);
  if (!puts() && !gets() && window[0] != count) wrong_data("counter", count);
}

}  // namespace bench
