load("//bazel:defs.bzl", "colane_binary")

[
    colane_binary(
        name = name,
        srcs = [name + ".cpp"],
        visibility = ["//tests:__subpackages__"],
        deps = ["//lib:colane"],
    )
    for name in [
        "echo_client",
        "echo_server",
    ]
]
