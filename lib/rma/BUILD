load("//bazel:defs.bzl", "colane_library")

colane_library(
    name = "rma",
    srcs = glob(["*.cpp"]),
    hdrs = glob(["*.hpp"]),
    one_unit = True,
    visibility = [
        "//lib:__pkg__",
        "//lib/job:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//lib/base",
        "//lib/coll",
        "//lib/core",
        "//lib/link",
        "//lib/sched",
    ],
)
