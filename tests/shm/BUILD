load("//bazel:defs.bzl", "colane_test")

colane_test(
    name = "link_test",
    srcs = ["link_test.cpp"],
    deps = [
        "//lib/shm",
        "//tests/link:rig",
        "//tests/link:suite",
    ],
)

colane_test(
    name = "many_links_test",
    srcs = ["many_links_test.cpp"],
    deps = [
        "//lib/shm",
        "//tests/link:rig",
    ],
)

colane_test(
    name = "stopped_peer_test",
    timeout = "moderate",
    srcs = ["stopped_peer_test.cpp"],
    deps = [
        "//lib:colane",
        "//lib/shm",
    ],
)
