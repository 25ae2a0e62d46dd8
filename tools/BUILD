load("//bazel:defs.bzl", "colane_binary", "colane_library")

colane_binary(
    name = "colane",
    srcs = glob(
        [
            "*.cpp",
            "*.hpp",
        ],
        exclude = ["lanes_verdict.hpp"],
    ),
    visibility = ["//visibility:public"],
    deps = [
        ":lanes_verdict",
        "//bench:driver",
        "//lib:colane",
        "//lib/base",
        "//lib/coll",
        "//lib/job:internal",
        "//lib/job:launchers",
        "//lib/sched",
        "//lib/verbs",
        "//lib/verbs:internals",
        "@system//:cli11",
        "@system//:fmt",
    ],
)

colane_library(
    name = "lanes_verdict",
    hdrs = ["lanes_verdict.hpp"],
    visibility = ["//tests/tools:__pkg__"],
)
