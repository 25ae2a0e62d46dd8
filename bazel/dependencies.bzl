"""For projects that take colane through a WORKSPACE file."""

load(":system.bzl", "system_libraries")

def colane_dependencies():
    """Declares @system, through which colane finds the system's libraries."""
    if native.existing_rule("system"):
        fail("colane_dependencies() declares a repository named 'system', and there is one already")
    system_libraries(name = "system")
