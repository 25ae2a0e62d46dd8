load("//bazel:defs.bzl", "colane_binary", "colane_test")

colane_test(
    name = "counters_test",
    srcs = ["counters_test.cpp"],
    deps = [
        "//lib/observe",
        "//tests/sim",
    ],
)

colane_binary(
    name = "observed",
    testonly = True,
    srcs = ["observed.cpp"],
    deps = ["//lib:colane"],
)

sh_test(
    name = "formats_test",
    size = "small",
    timeout = "moderate",
    srcs = ["formats_test.py"],
    data = [
        ":observed",
        "//tests/hosts:run",
        "//tools:colane",
    ],
)
