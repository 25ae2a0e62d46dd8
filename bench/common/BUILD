load("//bazel:defs.bzl", "colane_library")

# What the benchmarks share with their MPI twins, which link this very archive.
colane_library(
    name = "common",
    srcs = glob(["*.cpp"]),
    hdrs = glob(["*.hpp"]),
    visibility = ["//bench:__pkg__"],
    deps = [
        "@system//:cli11",
        "@system//:fmt",
    ],
)
