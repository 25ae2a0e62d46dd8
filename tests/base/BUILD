load("//bazel:defs.bzl", "colane_test")

colane_test(
    name = "options_test",
    srcs = ["options_test.cpp"],
    deps = [
        "//lib/base",
        "//tests/support:process_state",
    ],
)
