workspace(name = "colane")

load("//bazel:system.bzl", "system_libraries")

system_libraries(name = "system")
