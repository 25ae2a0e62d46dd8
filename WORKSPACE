workspace(name = "colane")

load("//bazel:dependencies.bzl", "colane_dependencies")

colane_dependencies()
