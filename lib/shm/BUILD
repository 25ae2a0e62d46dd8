load("//bazel:defs.bzl", "colane_library")

colane_library(
    name = "shm",
    srcs = glob(["*.cpp"]),
    hdrs = glob(["*.hpp"]),
    one_unit = True,
    visibility = [
        "//lib/job:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//lib/base",
        "//lib/link",
        "//lib/sched",
    ],
)
