load("//bazel:defs.bzl", "colane_library", "colane_test")

colane_library(
    name = "cases",
    testonly = True,
    srcs = glob(["*.cpp"]),
    hdrs = ["support.hpp"],
    one_unit = True,
    deps = [
        "//lib:colane",
        "//lib/base",
        "//lib/coll",
        "//lib/job:internal",
        "//tests/coll:placements",
        "//tests/sim",
        "//tests/support:process_state",
        "@system//:catch2",
    ],
    alwayslink = True,
)

colane_test(
    name = "tuning_test",
    timeout = "moderate",
    data = [
        "version_1.conf",
        "//tools:colane",
    ],
    deps = [":cases"],
)

exports_files(["version_1.conf"])
