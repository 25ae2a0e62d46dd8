load("//bazel:defs.bzl", "colane_binary", "colane_library")

colane_library(
    name = "context",
    testonly = True,
    hdrs = ["context.hpp"],
    deps = ["//lib:colane"],
)

[
    (
        genrule(
            name = name + "_source",
            srcs = ["//:manual"],
            outs = [name + ".cpp"],
            cmd = "$(location extract.py) {} $(SRCS) >$@".format(option),
            tools = ["extract.py"],
        ),
        colane_binary(
            name = name,
            testonly = True,
            srcs = [name + ".cpp"],
            copts = [
                "-Wno-shadow",
                "-Wno-unused",
                "-Wno-unused-parameter",
            ] + select({
                # A `#line` makes g++ take the samples for headers.
                "//bazel:gcc": ["-Wno-subobject-linkage"],
                "//conditions:default": [],
            }),
            tags = tags,
            deps = [
                ":context",
                library,
            ],
        ),
        sh_test(
            name = name + "_test",
            size = "small",
            srcs = [name],
            env = {"COLANE_RANKS": "3"},
            tags = tags + [
                "no_asan",
                "no_tsan",
            ],
        ),
    )
    for name, option, library, tags in [
        ("samples", "", "@system//:plain_asio", []),
        (
            "mpi_samples",
            "--mpi",
            "@system//:openmpi",
            ["conda"],
        ),
    ]
]
