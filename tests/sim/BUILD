load("//bazel:defs.bzl", "colane_library", "colane_test")

colane_library(
    name = "sim",
    testonly = True,
    srcs = glob(
        ["*.cpp"],
        exclude = ["*_test.cpp"],
    ),
    hdrs = glob(["*.hpp"]),
    one_unit = True,
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//lib/base",
        "//lib/coll",
        "//lib/core",
        "//lib/link",
        "//lib/sched",
    ],
)

colane_test(
    name = "cluster_test",
    srcs = ["cluster_test.cpp"],
    deps = [
        ":sim",
        "//lib/sched",
    ],
)
