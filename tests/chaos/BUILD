load("//bazel:defs.bzl", "colane_library", "colane_test")

colane_library(
    name = "chaos",
    testonly = True,
    srcs = glob(
        ["*.cpp"],
        exclude = ["*_test.cpp"],
    ),
    hdrs = glob(["*.hpp"]),
    one_unit = True,
    deps = [
        "//lib/base",
        "//lib/coll",
        "//lib/core",
        "//lib/rma",
        "//lib/sched",
        "//tests/sim",
    ],
)

colane_test(
    name = "chaos_test",
    timeout = "moderate",
    srcs = ["chaos_test.cpp"],
    deps = [
        ":chaos",
        "//lib/coll",
        "//lib/sched",
        "//tests/sim",
    ],
)

sh_test(
    name = "largest_test",
    size = "medium",
    srcs = [":chaos_test"],
    args = ["[largest]"],
    tags = ["heavy"],
)
