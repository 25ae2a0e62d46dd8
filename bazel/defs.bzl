"""The macros behind every C++ target of the project."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

# .bazelrc makes these errors, so that a newer compiler's warning never breaks a project that depends on this one.
_COPTS = [
    "-std=c++20",
    "-Wall",
    "-Wextra",
    "-Wformat=2",
    "-Wimplicit-fallthrough",
    "-Wnon-virtual-dtor",
    "-Woverloaded-virtual",
    # Options are passed as designated initialisers that name only some fields.
    "-Wno-missing-field-initializers",
] + select({
    # g++'s plain -Wshadow also rejects a constructor parameter named after the field that it sets.
    Label("//bazel:gcc"): ["-Wshadow=local"],
    "//conditions:default": ["-Wshadow"],
})

def colane_library(name, copts = [], **kwargs):
    """A static cc_library. Headers in lib/X are included as <colane/X/...>, others by their path in the workspace.

    Args:
      name: The target's name.
      copts: Compiler flags beyond the project's own.
      **kwargs: Passed to cc_library.
    """
    package = native.package_name()
    if package == "lib" or package.startswith("lib/"):
        kwargs.setdefault("include_prefix", "colane" + package.removeprefix("lib"))
    cc_library(name = name, copts = _COPTS + copts, linkstatic = True, **kwargs)

def colane_binary(name, copts = [], linkopts = [], **kwargs):
    """A cc_binary that links the project's libraries statically."""
    cc_binary(name = name, copts = _COPTS + copts, linkopts = ["-pthread"] + linkopts, **kwargs)

def colane_test(name, copts = [], linkopts = [], deps = [], size = "small", **kwargs):
    """A Catch2 test, with main() provided. It has one minute unless `timeout` says otherwise."""
    catch2 = [] if "@system//:catch2" in deps else ["@system//:catch2"]
    cc_test(
        name = name,
        size = size,
        copts = _COPTS + copts,
        linkopts = ["-pthread"] + linkopts,
        linkstatic = True,
        deps = deps + catch2,
        **kwargs
    )
