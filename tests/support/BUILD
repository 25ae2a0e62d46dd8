load("//bazel:defs.bzl", "colane_library")

colane_library(
    name = "virtual_reactor",
    testonly = True,
    hdrs = ["virtual_reactor.hpp"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//lib/sched"],
)

colane_library(
    name = "process_state",
    testonly = True,
    hdrs = [
        "child.hpp",
        "process_state.hpp",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = ["//lib/base"],
)

colane_library(
    name = "system_calls",
    testonly = True,
    hdrs = ["system_calls.hpp"],
    visibility = ["//tests:__subpackages__"],
)

colane_library(
    name = "checkpoint",
    testonly = True,
    hdrs = ["checkpoint.hpp"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//lib/sched"],
)
