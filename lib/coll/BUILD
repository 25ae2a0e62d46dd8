load("//bazel:defs.bzl", "colane_library")

colane_library(
    name = "coll",
    srcs = glob(["*.cpp"]),
    hdrs = glob(["*.hpp"]),
    visibility = [
        "//lib:__pkg__",
        "//lib/job:__subpackages__",
        "//lib/rma:__pkg__",
        "//tests:__subpackages__",
        "//tools:__pkg__",
    ],
    deps = [
        "//lib/base",
        "//lib/core",
        "//lib/sched",
    ],
)
