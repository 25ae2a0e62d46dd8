load("//bazel:defs.bzl", "colane_library")

colane_library(
    name = "base",
    srcs = glob(["*.cpp"]),
    hdrs = glob(["*.hpp"]),
    implementation_deps = [
        "@system//:cli11",
        "@system//:hwy",
    ],
    visibility = [
        "//bench:__subpackages__",
        "//lib:__subpackages__",
        "//tests:__subpackages__",
        "//tools:__pkg__",
    ],
    deps = [
        "@system//:fmt",
    ],
)

exports_files(
    glob(["*.cpp"]),
    visibility = ["//tests/fuzz:__pkg__"],
)
