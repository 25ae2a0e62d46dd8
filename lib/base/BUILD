load("//bazel:defs.bzl", "colane_library")

colane_library(
    name = "base",
    srcs = glob(
        ["*.cpp"],
        exclude = ["shared_library.cpp"],
    ),
    hdrs = glob(
        ["*.hpp"],
        exclude = ["shared_library.hpp"],
    ),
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

colane_library(
    name = "shared_library",
    srcs = ["shared_library.cpp"],
    hdrs = ["shared_library.hpp"],
    visibility = ["//lib:__subpackages__"],
    deps = [":base"],
)

exports_files(
    glob(["*.cpp"]),
    visibility = ["//tests/fuzz:__pkg__"],
)
