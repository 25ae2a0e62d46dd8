#include <colane/base/error.hpp>
#include <colane/link/shared_heap.hpp>
#include <colane/shm/lane_hub.hpp>
#include <colane/shm/lane_link.hpp>
#include <colane/shm/neighbour.hpp>
#include <colane/shm/transport.hpp>

#include <sys/eventfd.h>

#include <cerrno>

namespace colane::shm {
namespace {

constexpr std::chrono::nanoseconds usual_store_delay(1000);

/// The order of an introduction's descriptors. Its details are one byte, the doorbell bit.
enum file : std::uint8_t { rings_file, station_file, alarm_file, heap_file, file_count };

/// What one end uses of the other. Threads hand it over as it is: with descriptors in every introduction, a few dozen
/// ranks that all link at once would pass `ulimit -n`.
struct far_parts {
  std::shared_ptr<mapping> rings;
  std::shared_ptr<neighbour> rank;
  std::shared_ptr<heap_view> heap;
};

std::shared_ptr<neighbour> neighbour_at(const descriptor& station, descriptor alarm) {
  return once_per_file<neighbour>(station, [&] { return std::make_shared<neighbour>(station, std::move(alarm)); });
}

std::shared_ptr<heap_view> view_of(descriptor heap) {
  return once_per_file<heap_view>(heap, [&] { return std::make_shared<heap_view>(std::move(heap)); });
}

class transport final : private detail::event_source, public links::transport, private detail::descriptor_watcher {
 public:
  explicit transport(detail::scheduler& sched)
      : sched_(sched),
        file_(make_file("colane-station", sizeof(station))),
        mapping_(map_whole(file_, sizeof(station))),
        station_(*reinterpret_cast<station*>(mapping_->memory().data())),
        alarm_(descriptor::checked(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "making an eventfd")),
        normal_(sched, file_, station_, priority::normal),
        high_(sched, file_, station_, priority::high) {
    if (!back(file_, 0, offsetof(station, pools))) throw detail::os_error("allocating shared memory", errno);
  }

  transport(const transport&) = delete;
  transport& operator=(const transport&) = delete;

  ~transport() override {
    if (opened_ == 0) return;
    sched_.remove_source(*this);
    sched_.system().unwatch(alarm_.get());
  }

  std::unique_ptr<links::link_offer> open() override { return open_with(make_file("colane-rings", sizeof(outbound))); }
  std::unique_ptr<links::link_offer> open_within_process() override { return open_with({}); }

  lane_hub& hub(priority lane) noexcept { return lane == priority::high ? high_ : normal_; }
  [[nodiscard]] const descriptor& file() const noexcept { return file_; }
  [[nodiscard]] const descriptor& alarm() const noexcept { return alarm_; }

 private:
  std::unique_ptr<links::link_offer> open_with(descriptor rings);

  bool poll(priority lane) noexcept override { return hub(lane).poll(); }
  // Senders do not fence between their record and their look at whether we sleep, so a record may be under way.
  void arm() noexcept override {
    announce_sleep(true);
    using clock = std::chrono::steady_clock;
    for (const clock::time_point end = clock::now() + usual_store_delay; clock::now() < end;) {
    }
  }
  [[nodiscard]] bool may_miss_wake() const noexcept override { return true; }
  void disarm() noexcept override { announce_sleep(false); }

  void announce_sleep(bool asleep) noexcept {
    station_.sleeps.store(asleep ? 1 : 0);
    for (const priority lane : lanes) hub(lane).announce_sleep(asleep);
  }

  void readable() noexcept override {
    eventfd_t count = 0;
    ::eventfd_read(alarm_.get(), &count);
  }

  detail::scheduler& sched_;
  descriptor file_;
  std::shared_ptr<mapping> mapping_;
  station& station_;
  descriptor alarm_;
  lane_hub normal_;
  lane_hub high_;
  std::uint64_t opened_ = 0;
};

class pair final : public links::link_offer {
 public:
  /// Without a file for its `rings`, it serves only within this process.
  pair(transport& owner, descriptor rings, unsigned doorbell_bit)
      : owner_(owner),
        file_(std::move(rings)),
        own_mapping_(file_ ? map_whole(file_, sizeof(outbound)) : std::make_shared<mapping>(sizeof(outbound))),
        normal_(owner.hub(priority::normal), priority::normal, outbound_in(*own_mapping_), doorbell_bit),
        high_(owner.hub(priority::high), priority::high, outbound_in(*own_mapping_), doorbell_bit) {
    if (file_ && !back(file_, 0, sizeof(outbound))) throw detail::os_error("allocating shared memory", errno);
  }

  pair(const pair&) = delete;
  pair& operator=(const pair&) = delete;
  ~pair() override { sever(false); }

  [[nodiscard]] links::introduction introduce() const override {
    links::introduction mine{.details = {static_cast<std::byte>(high_.doorbell_bit())}};
    if (!file_) {
      mine.objects = std::make_shared<far_parts>(own_mapping_, neighbour_at(owner_.file(), owner_.alarm().duplicate()),
                                                 view_of(links::shared_heap::share()));
      return mine;
    }
    mine.descriptors.resize(file_count);
    mine.descriptors[rings_file] = file_.duplicate();
    mine.descriptors[station_file] = owner_.file().duplicate();
    mine.descriptors[alarm_file] = owner_.alarm().duplicate();
    mine.descriptors[heap_file] = links::shared_heap::share();
    return mine;
  }

  void join(links::introduction theirs) override {
    std::vector<descriptor>& files = theirs.descriptors;
    if (theirs.details.size() != 1 || (!theirs.objects && files.size() != file_count)) {
      throw error(errc::refused, "the peer's shared memory could not be passed to this process");
    }
    if (theirs.objects) {
      far_ = *static_cast<const far_parts*>(theirs.objects.get());
    } else {
      far_ = {map_whole(files[rings_file], sizeof(outbound)),
              neighbour_at(files[station_file], std::move(files[alarm_file])), view_of(std::move(files[heap_file]))};
    }
    if (!far_.heap->is_own()) outbound_in(*own_mapping_).copier = copier_id::of_this_thread();
    const lane_link::far_end other{&outbound_in(*far_.rings), far_.rank.get(), far_.heap.get(),
                                   static_cast<unsigned>(theirs.details[0]) % lane_hub::doorbell_bits};
    for (const priority which : lanes) lane(which).join(other);
  }

  lane_link& lane(priority which) noexcept override { return which == priority::high ? high_ : normal_; }

  void listen(per_lane<links::link_listener*> listeners) override {
    file_ = {};
    for (const priority which : lanes) lane(which).listen(*listeners[which]);
  }

  bool sever(bool peer_is_gone) noexcept override {
    for (const priority which : lanes) lane(which).sever();
    return peer_is_gone || !peer_is_mapping() || watch_.has_paused(outbound_in(*far_.rings).copier);
  }

  [[nodiscard]] bool peer_is_mapping() const noexcept override {
    return far_.rings && outbound_in(*far_.rings).touches_peer.load() != 0;
  }

 private:
  static outbound& outbound_in(const mapping& mapped) { return *reinterpret_cast<outbound*>(mapped.memory().data()); }

  transport& owner_;
  descriptor file_;
  std::shared_ptr<mapping> own_mapping_;
  far_parts far_;
  copier_watch watch_;
  lane_link normal_;
  lane_link high_;
};

std::unique_ptr<links::link_offer> transport::open_with(descriptor rings) {
  if (opened_ == 0) {
    sched_.system().watch(alarm_.get(), *this);
    sched_.add_source(*this);
  }
  return std::make_unique<pair>(*this, std::move(rings), static_cast<unsigned>(opened_++ % lane_hub::doorbell_bits));
}

}  // namespace

std::unique_ptr<links::transport> make_transport(detail::scheduler& sched) {
  return std::make_unique<transport>(sched);
}

}  // namespace colane::shm
