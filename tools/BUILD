load("//bazel:defs.bzl", "colane_binary")

colane_binary(
    name = "colane",
    srcs = glob([
        "*.cpp",
        "*.hpp",
    ]),
    visibility = ["//visibility:public"],
    deps = [
        "//lib:colane",
        "//lib/base",
        "//lib/coll",
        "//lib/job:internal",
        "//lib/job:launchers",
        "//lib/sched",
        "//lib/verbs",
        "@system//:cli11",
        "@system//:fmt",
    ],
)
