load("//bazel:defs.bzl", "colane_binary", "colane_test")

colane_test(
    name = "asio_test",
    srcs = ["asio_test.cpp"],
    deps = [
        "//lib:colane",
        "@system//:plain_asio",
    ],
)

colane_binary(
    name = "differential",
    testonly = True,
    srcs = ["differential.cpp"],
    tags = ["conda"],
    deps = [
        "//lib:colane",
        "@system//:openmpi",
    ],
)

sh_test(
    name = "mpi_test",
    size = "medium",
    srcs = ["mpi_test.sh"],
    data = [
        ":differential",
        "//examples:beside_mpi",
        "//tests/launchers:checks.sh",
    ],
    # Open MPI is not built for the sanitizers.
    tags = [
        "conda",
        "no_asan",
        "no_tsan",
    ],
)
