load("//bazel:defs.bzl", "colane_library")

colane_library(
    name = "colane",
    hdrs = [
        "asio.hpp",
        "colane.hpp",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//lib/base",
        "//lib/coll",
        "//lib/core",
        "//lib/job",
        "//lib/job/serve",
        "//lib/observe",
        "//lib/rma",
        "//lib/sched",
    ],
)

exports_files(["colane.hpp"])
