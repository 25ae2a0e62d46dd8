load("//bazel:defs.bzl", "colane_binary", "colane_guest_test", "colane_test")

colane_test(
    name = "command_test",
    srcs = ["command_test.cpp"],
    data = [
        "//:docs/settings.md",
        "//lib:colane.hpp",
        "//tests/job:scenario",
        "//tools:colane",
    ],
    deps = [
        "//tests/support:process_state",
        "//tools:lanes_verdict",
    ],
)

colane_binary(
    name = "without_io_uring",
    testonly = True,
    srcs = ["without_io_uring.cpp"],
    deps = ["//tests/support:system_calls"],
)

sh_test(
    name = "doctor_test",
    size = "small",
    srcs = ["doctor_test.sh"],
    args = ["host"],
    data = [
        ":without_io_uring",
        "//tools:colane",
    ],
)

colane_guest_test(
    name = "doctor_verbs_test",
    timeout = "long",
    args = ["guest"],
    data = ["//tools:colane"],
    options = ["--timeout=800"],
    program = "doctor_test.sh",
)
