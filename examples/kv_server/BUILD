load("//bazel:defs.bzl", "colane_binary")

[
    colane_binary(
        name = name,
        srcs = [
            name + ".cpp",
            "protocol.hpp",
        ],
        visibility = ["//tests:__subpackages__"],
        deps = ["//lib:colane"],
    )
    for name in [
        "kv_client",
        "kv_server",
    ]
]
