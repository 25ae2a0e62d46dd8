#pragma once

// Everything public about tasks.

#include <colane/sched/as_result.hpp>
#include <colane/sched/executor.hpp>
#include <colane/sched/sleep.hpp>
#include <colane/sched/task.hpp>
#include <colane/sched/when_all.hpp>
#include <colane/sched/when_any.hpp>
#include <colane/sched/with_priority.hpp>
#include <colane/sched/with_timeout.hpp>
