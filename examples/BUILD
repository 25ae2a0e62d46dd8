load("//bazel:defs.bzl", "colane_binary")

[
    colane_binary(
        name = name,
        srcs = [name + ".cpp"],
        visibility = ["//tests:__subpackages__"],
        deps = ["//lib:colane"],
    )
    for name in [
        "hash_table",
        "ping_pong",
        "stencil",
        "resilient_training",
        "training",
    ]
]

colane_binary(
    name = "beside_mpi",
    srcs = ["beside_mpi.cpp"],
    tags = ["conda"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//lib:colane",
        "@system//:openmpi",
    ],
)
