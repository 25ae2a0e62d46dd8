#include <colane/job/directory.hpp>
#include <colane/job/meeting_point.hpp>

namespace colane::job {

std::unique_ptr<dialler> directory::dial(int index, std::function<void(dialled)> then, medium over,
                                         dialler::preparation prepare) {
  auto remember = [this, index, then = std::move(then)](dialled result) {
    if (result.line) worked_[who_.at(index).host] = address::of_peer(result.line->socket()).host();
    then(std::move(result));
  };
  const credentials theirs{.key = who_.key, .job = who_.job, .listener = index};
  return std::make_unique<dialler>(loop_, candidates_of(index, over), theirs, std::move(remember), std::move(prepare));
}

std::vector<address> directory::candidates_of(int index, medium over) const {
  const member& them = who_.at(index);
  if (them.host != who_.us().host) {
    std::vector<std::string> hosts = who_.address_lists.at(static_cast<std::size_t>(them.addresses));
    if (const auto known = worked_.find(them.host); known != worked_.end()) prefer(hosts, known->second);
    return foreign_addresses(hosts, them.port);
  }
  std::vector<address> found;
  if (over == medium::any) found.push_back(who_.unix_address_of(index));
  if (them.port != 0) found.push_back(address::resolve(loopback, them.port).front());
  return found;
}

}  // namespace colane::job
