load("//bazel:defs.bzl", "colane_library")

colane_library(
    name = "verbs",
    srcs = glob(["*.cpp"]),
    hdrs = ["transport.hpp"],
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
