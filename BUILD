load("//bazel:package.bzl", "colane_package")

exports_files([
    "MODULE.bazel",
    "docs/settings.md",
])

# For projects that depend on this one: @colane.
alias(
    name = "colane",
    actual = "//lib:colane",
    visibility = ["//visibility:public"],
)

colane_package(
    name = "package",
    library = "//lib:colane",
    tool = "//tools:colane",
    visibility = ["//tests:__subpackages__"],
)
