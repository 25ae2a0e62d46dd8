# The examples check their own results.
[
    sh_test(
        name = "{}_with_{}_ranks_test".format(example, ranks),
        size = "small",
        srcs = ["//examples:" + example],
        env = {"COLANE_RANKS": ranks},
    )
    for example, ranks in [
        ("ping_pong", "2"),
        ("training", "1"),
        ("training", "3"),
    ]
]
