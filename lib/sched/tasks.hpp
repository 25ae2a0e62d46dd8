#pragma once

// Everything public about tasks.

#include <colane/sched/as_result.hpp>
#include <colane/sched/channel.hpp>
#include <colane/sched/event.hpp>
#include <colane/sched/executor.hpp>
#include <colane/sched/mutex.hpp>
#include <colane/sched/offload.hpp>
#include <colane/sched/semaphore.hpp>
#include <colane/sched/sleep.hpp>
#include <colane/sched/stopped.hpp>
#include <colane/sched/task.hpp>
#include <colane/sched/task_group.hpp>
#include <colane/sched/trace_span.hpp>
#include <colane/sched/when_all.hpp>
#include <colane/sched/when_any.hpp>
#include <colane/sched/with_priority.hpp>
#include <colane/sched/with_timeout.hpp>
