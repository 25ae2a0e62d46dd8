load("//bazel:defs.bzl", "colane_library")

package(default_visibility = [
    "//lib:__pkg__",
    "//lib/job:__pkg__",
    "//tests:__subpackages__",
])

colane_library(
    name = "observe",
    srcs = glob(["*.cpp"]),
    hdrs = ["prometheus.hpp"],
    implementation_deps = [
        ":internals",
        "@system//:fmt",
        "@system//:json",
    ],
    one_unit = True,
    deps = [
        "//lib/base",
        "//lib/core",
        "//lib/sched",
    ],
)

# The headers that a program does not see.
colane_library(
    name = "internals",
    hdrs = glob(
        ["*.hpp"],
        exclude = ["prometheus.hpp"],
    ),
    deps = [
        "//lib/base",
        "//lib/sched",
    ],
)
