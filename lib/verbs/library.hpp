#pragma once

#include <colane/base/shared_library.hpp>

#include <infiniband/verbs.h>

namespace colane::verbs {

/// The functions that libibverbs exports. Those of the data path are inline in its header and call the device's driver
/// directly, so loading the library at run time costs them nothing.
class library {
  detail::shared_library file_{"libibverbs.so.1", "libibverbs",
                               "install rdma-core 35 or newer (libibverbs1 and ibverbs-providers on Debian and Ubuntu, "
                               "libibverbs on Red Hat)"};

 public:
  // Most names also exist in version 1.0, with other structs than the header's.
  // NOLINTBEGIN(*-macro-parentheses)
#define COLANE_VERB(name, version) \
  decltype(&::ibv_##name) name = file_.find<decltype(::ibv_##name)>("ibv_" #name, "IBVERBS_" version)
  // NOLINTEND(*-macro-parentheses)
  COLANE_VERB(ack_async_event, "1.1");
  COLANE_VERB(ack_cq_events, "1.1");
  COLANE_VERB(alloc_pd, "1.1");
  COLANE_VERB(close_device, "1.1");
  COLANE_VERB(create_comp_channel, "1.0");
  COLANE_VERB(create_cq, "1.1");
  COLANE_VERB(create_qp, "1.1");
  COLANE_VERB(create_srq, "1.1");
  COLANE_VERB(dealloc_pd, "1.1");
  COLANE_VERB(dereg_mr, "1.1");
  COLANE_VERB(destroy_comp_channel, "1.0");
  COLANE_VERB(destroy_cq, "1.1");
  COLANE_VERB(destroy_qp, "1.1");
  COLANE_VERB(destroy_srq, "1.1");
  COLANE_VERB(event_type_str, "1.1");
  COLANE_VERB(fork_init, "1.1");
  COLANE_VERB(free_device_list, "1.1");
  COLANE_VERB(get_async_event, "1.1");
  COLANE_VERB(get_cq_event, "1.1");
  COLANE_VERB(get_device_list, "1.1");
  COLANE_VERB(get_device_name, "1.1");
  COLANE_VERB(is_fork_initialized, "1.13");
  COLANE_VERB(modify_qp, "1.1");
  COLANE_VERB(open_device, "1.1");
  COLANE_VERB(port_state_str, "1.1");
  COLANE_VERB(query_device, "1.1");
  COLANE_VERB(query_port, "1.1");
  COLANE_VERB(reg_mr_iova2, "1.8");
  COLANE_VERB(resize_cq, "1.1");
  COLANE_VERB(wc_status_str, "1.1");
#undef COLANE_VERB
  decltype(&::_ibv_query_gid_table) query_gid_table =
      file_.find<decltype(::_ibv_query_gid_table)>("_ibv_query_gid_table", "IBVERBS_1.11");
};

/// Loads libibverbs on first use. Throws `refused`, with the cure, if this host lacks it.
const library& ibv();

}  // namespace colane::verbs
