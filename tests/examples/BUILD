# The examples check their own results.
[
    sh_test(
        name = "{}_with_{}_ranks_test".format(example, ranks),
        size = "small",
        srcs = ["//examples:" + example],
        env = {"COLANE_RANKS": ranks},
    )
    for example, ranks in [
        ("hash_table", "3"),
        ("ping_pong", "2"),
        ("stencil", "1"),
        ("stencil", "3"),
        ("training", "1"),
        ("training", "3"),
    ]
]

sh_test(
    name = "resilient_training_test",
    timeout = "moderate",
    srcs = ["resilient_training_test.sh"],
    args = ["$(rootpath //tools:colane) $(rootpath //examples:resilient_training)"],
    data = [
        "//examples:resilient_training",
        "//tools:colane",
    ],
)
