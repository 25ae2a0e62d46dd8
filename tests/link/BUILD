load("//bazel:defs.bzl", "colane_library")

package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

colane_library(
    name = "rig",
    srcs = ["rig.cpp"],
    hdrs = ["rig.hpp"],
    deps = [
        "//lib/base",
        "//lib/link",
        "//lib/sched",
        "@system//:catch2",
    ],
)

# A test links this and defines link_tests::subjects().
colane_library(
    name = "suite",
    srcs = ["suite.cpp"],
    deps = [
        ":rig",
        "//lib/link",
        "@system//:catch2",
    ],
    alwayslink = True,
)
