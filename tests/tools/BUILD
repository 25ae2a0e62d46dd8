load("//bazel:defs.bzl", "colane_test")

colane_test(
    name = "command_test",
    srcs = ["command_test.cpp"],
    data = [
        "//:docs/settings.md",
        "//tests/job:scenario",
        "//tools:colane",
    ],
    deps = ["//tests/support:process_state"],
)
