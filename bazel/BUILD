config_setting(
    name = "gcc",
    flag_values = {"@bazel_tools//tools/cpp:compiler": "gcc"},
    visibility = ["//visibility:public"],
)

exports_files(["package/lay_out.sh"])

filegroup(
    name = "package_templates",
    srcs = glob(["package/*.in"]),
    visibility = ["//:__pkg__"],
)
