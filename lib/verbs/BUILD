load("//bazel:defs.bzl", "colane_library")

_INTERFACE = [
    "counters.hpp",
    "transport.hpp",
]

colane_library(
    name = "verbs",
    srcs = glob(["*.cpp"]),
    hdrs = _INTERFACE,
    implementation_deps = [":internals"],
    one_unit = True,
    visibility = [
        "//lib:__pkg__",
        "//lib/job:__subpackages__",
        "//tests:__subpackages__",
        "//tools:__pkg__",
    ],
    deps = [
        "//lib/base",
        "//lib/link",
        "//lib/sched",
    ],
)

# The headers that bring in libibverbs.
colane_library(
    name = "internals",
    hdrs = glob(["*.hpp"]),
    visibility = [
        "//tests/verbs:__pkg__",
        "//tools:__pkg__",
    ],
    deps = [
        "//lib/base",
        "//lib/base:shared_library",
        "//lib/link",
        "//lib/sched",
        "@system//:ibverbs",
    ],
)
