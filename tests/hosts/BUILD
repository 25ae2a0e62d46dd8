load("//bazel:defs.bzl", "colane_test")

exports_files(["run"])

colane_test(
    name = "hosts_test",
    timeout = "moderate",
    srcs = ["hosts_test.cpp"],
    data = [
        "run",
        "//tests/job:scenario",
    ],
    deps = ["//tests/support:process_state"],
)
