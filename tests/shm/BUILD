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
