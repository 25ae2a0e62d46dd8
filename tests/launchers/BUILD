exports_files(["checks.sh"])

[
    sh_test(
        name = launcher + "_test",
        size = "medium",
        srcs = [launcher + "_test.sh"],
        data = [
            "checks.sh",
            "isolate.sh",
            "//tests/job:scenario",
            "//tools:colane",
        ],
        # The launchers' libraries are not built for the sanitizers.
        tags = [
            "no_asan",
            "no_tsan",
        ] + tags,
    )
    for launcher, tags in [
        (
            "mpich",
            ["conda"],
        ),
        (
            "openmpi",
            ["conda"],
        ),
        (
            "slurm",
            [
                "conda",
                "heavy",
            ],
        ),
        (
            "torchrun",
            [
                "conda",
                "heavy",
            ],
        ),
    ]
]
