load("//bazel:defs.bzl", "colane_library")

colane_library(
    name = "link",
    srcs = glob(["*.cpp"]),
    hdrs = glob(["*.hpp"]),
    one_unit = True,
    visibility = [
        "//lib:__pkg__",
        "//lib/coll:__subpackages__",
        "//lib/core:__pkg__",
        "//lib/job:__subpackages__",
        "//lib/rma:__pkg__",
        "//lib/shm:__pkg__",
        "//lib/tcp:__pkg__",
        "//lib/verbs:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//lib/base",
        "//lib/sched",
    ],
)
