load("//bazel:defs.bzl", "colane_library", "colane_test")

colane_library(
    name = "sockets",
    testonly = True,
    srcs = ["sockets.cpp"],
    hdrs = ["sockets.hpp"],
    deps = [
        "//lib/base",
        "//lib/sched",
        "//lib/tcp",
        "//tests/link:rig",
        "@system//:catch2",
    ],
)

colane_test(
    name = "link_test",
    srcs = ["link_test.cpp"],
    deps = [
        ":sockets",
        "//tests/link:rig",
        "//tests/link:suite",
    ],
)

colane_test(
    name = "transport_test",
    srcs = ["transport_test.cpp"],
    linkopts = ["-Wl,--wrap=send,--wrap=sendmsg,--wrap=recv,--wrap=epoll_wait"],
    deps = [
        ":sockets",
        "//lib/base",
        "//lib/tcp",
        "//tests/link:rig",
    ],
)

colane_test(
    name = "marking_test",
    srcs = ["marking_test.cpp"],
    # ThreadSanitizer starts a thread, and a process with threads cannot enter a user namespace.
    tags = ["no_tsan"],
    deps = [
        ":sockets",
        "//lib/base",
        "//lib/tcp",
        "//tests/link:rig",
    ],
)
