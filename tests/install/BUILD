sh_test(
    name = "install_test",
    srcs = ["install_test.sh"],
    data = [
        "app.cpp",
        "//:package",
    ],
    tags = ["opt"],
)
