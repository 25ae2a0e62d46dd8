#include <colane/verbs/send_queue.hpp>

#include <endian.h>

#include <algorithm>
#include <utility>

namespace colane::verbs {
namespace {

ibv_sge piece_of(const std::byte* memory, std::size_t size, std::uint32_t lkey) {
  return {reinterpret_cast<std::uintptr_t>(memory), static_cast<std::uint32_t>(size), lkey};
}

}  // namespace

send_queue::send_queue(shared_lane& lane, const queue_pair& pair) noexcept
    : pair_(pair),
      pool_(lane.staging()),
      counts_(lane.device().counts()),
      block_size_(block_size(lane.which())),
      window_(window(lane.which())) {}

std::byte* send_queue::reserve(std::size_t size) noexcept {
  if (!window_allows(size)) return nullptr;
  if (can_append_ && block_allows(size)) return cursor();
  return has_slot() && credits_ > 0 && find_staging(size) ? cursor() : nullptr;
}

void send_queue::commit(std::size_t size) noexcept {
  stage(can_append_ ? at(queued_) : add_message(), size);
  can_append_ = true;
}

links::ticket send_queue::send(links::frame_header header, detail::const_bytes payload,
                               const ibv_mr& registration) noexcept {
  if (!window_allows(header_size + payload.size()) || !has_slot() || credits_ == 0 || !find_staging(header_size)) {
    return 0;
  }
  detail::store(cursor(), header);
  request& added = add_message();
  stage(added, header_size);
  borrow(added, payload, registration);
  return queued_;
}

links::posted send_queue::write(links::remote_key target, detail::const_bytes source,
                                const ibv_mr* registration) noexcept {
  const bool staged = registration == nullptr;
  source = source.first(std::min(source.size(), staged ? block_size_ - detail::cache_line : window_ / 4));
  if (!window_allows(source.size()) || !has_slot() || (staged && !find_staging(source.size()))) return {};
  request& added = add(IBV_WR_RDMA_WRITE);
  added.target = target;
  if (staged) {
    detail::copy_bytes(cursor(), source);
    stage(added, source.size());
  } else {
    borrow(added, source, *registration);
  }
  return {source.size(), staged ? 0 : queued_};
}

links::ticket send_queue::mark() noexcept {
  if (idle() || (posted_ == queued_ && last_signalled_ != queued_)) add(IBV_WR_RDMA_WRITE);
  at(queued_).signalled = true;
  return queued_;
}

links::ticket send_queue::say_severed() noexcept {
  add(IBV_WR_SEND).immediate = severed;
  return mark();
}

bool send_queue::queue_credits() noexcept {
  if (credits_owed_ < message_credits / 2 || !has_slot()) return false;
  add(IBV_WR_SEND).immediate = std::exchange(credits_owed_, 0);
  return true;
}

bool send_queue::find_staging(std::size_t size) noexcept {
  if (block_allows(size)) return true;
  can_append_ = false;
  pool_.drop(block_);
  block_ = pool_.take();
  used_ = 0;
  return block_ != nullptr;
}

send_queue::request& send_queue::add(ibv_wr_opcode opcode) noexcept {
  can_append_ = false;
  return at(++queued_) = {.opcode = opcode};
}

send_queue::request& send_queue::add_message() noexcept {
  --credits_;
  request& added = add(IBV_WR_SEND);
  added.immediate = std::exchange(credits_owed_, 0);
  return added;
}

void send_queue::stage(request& into, std::size_t size) noexcept {
  if (into.staging == nullptr) {
    into.staging = block_;
    into.staged() = piece_of(cursor(), 0, block_->lkey);
    ++block_->users;
  }
  into.staged().length += static_cast<std::uint32_t>(size);
  used_ += size;
  in_flight_ += size;
  counts_.staged_bytes += size;
}

void send_queue::borrow(request& into, detail::const_bytes memory, const ibv_mr& registration) noexcept {
  into.borrowed() = piece_of(memory.data(), memory.size(), registration.lkey);
  in_flight_ += memory.size();
  counts_.borrowed_bytes += memory.size();
}

int send_queue::flush() noexcept {
  const std::size_t count = queued_ - posted_;
  if (count == 0) return 0;
  std::array<ibv_send_wr, send_depth> list;
  for (std::size_t i = 0; i < count; ++i) {
    describe(posted_ + i + 1, list[i]);
    if (i > 0) list[i - 1].next = &list[i];
  }
  ibv_send_wr* rejected = nullptr;
  const int failure = ibv_post_send(pair_.get(), list.data(), &rejected);
  ++counts_.doorbells;
  counts_.work_requests += count;

  for (std::size_t i = 0; i < count; ++i) {
    if ((list[i].send_flags & IBV_SEND_INLINE) != 0) release(at(posted_ + i + 1));
  }
  posted_ = queued_;
  can_append_ = false;
  release_unused_block();
  return failure;
}

void send_queue::describe(links::ticket number, ibv_send_wr& into) noexcept {
  request& next = at(number);
  const bool is_inline = next.borrowed().length == 0 && next.staged().length <= pair_.max_inline();
  holds_memory_ |= !is_inline;
  unsignalled_bytes_ += next.size();
  // Only a completion frees slots, window and memory. The first two can wait until much is used; memory cannot, since
  // the link may fall silent.
  next.signalled |= number - last_signalled_ >= signal_interval || unsignalled_bytes_ >= window_ / 4 ||
                    (holds_memory_ && number == queued_);

  into = {.wr_id = shared_lane::send_id(number),
          .sg_list = next.staged().length != 0 ? &next.staged() : &next.borrowed(),
          .num_sge = (next.staged().length != 0 ? 1 : 0) + (next.borrowed().length != 0 ? 1 : 0),
          .opcode = next.immediate != 0 ? IBV_WR_SEND_WITH_IMM : next.opcode};
  into.imm_data = htobe32(next.immediate);
  into.wr.rdma.remote_addr = next.target.address;
  into.wr.rdma.rkey = static_cast<std::uint32_t>(next.target.secret);
  if (is_inline && into.num_sge != 0) {
    into.send_flags |= IBV_SEND_INLINE;
    ++counts_.inline_requests;
  }
  if (next.signalled) {
    into.send_flags |= IBV_SEND_SIGNALED;
    ++counts_.signalled_requests;
    last_signalled_ = number;
    unsignalled_bytes_ = 0;
    holds_memory_ = false;
  }
}

void send_queue::acknowledge(links::ticket number) noexcept {
  while (acknowledged_ < number) {
    request& done = at(++acknowledged_);
    in_flight_ -= done.size();
    release(done);
  }
  release_unused_block();
}

void send_queue::abandon() noexcept {
  posted_ = queued_;
  can_append_ = false;
  acknowledge(queued_);
}

void send_queue::release(request& done) noexcept { pool_.drop(std::exchange(done.staging, nullptr)); }

// A quiet link holds no staging memory.
void send_queue::release_unused_block() noexcept {
  if (block_ != nullptr && block_->users == 1) pool_.drop(std::exchange(block_, nullptr));
}

}  // namespace colane::verbs
