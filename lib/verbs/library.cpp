#include <colane/verbs/library.hpp>

namespace colane::verbs {

const library& ibv() {
  static const auto* const loaded = new library;  // a static runtime may outlive any other static
  return *loaded;
}

}  // namespace colane::verbs
