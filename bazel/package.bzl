"""Lays out what `./dev install` copies: one static library, its public headers, colane.pc and the tool."""

# The paths start from the file's own place, so the tree may be moved.
_PKG_CONFIG = """\
prefix=${{pcfiledir}}/../..
includedir=${{prefix}}/include
libdir=${{prefix}}/lib

Name: colane
Description: Coroutine networking with two priority lanes
Version: @version@
Cflags: -I${{includedir}} -pthread
Libs: -L${{libdir}} -lcolane -pthread {libraries}
"""

_SCRIPT = """
set -e
out=$1 tool=$2 template=$3 module=$4
shift 4
mkdir -p "$out/bin" "$out/lib/pkgconfig"
cp "$tool" "$out/bin/colane"
version=$(sed -n 's/^    version = "\\(.*\\)",$/\\1/p' "$module")
sed "s/@version@/$version/" "$template" >"$out/lib/pkgconfig/colane.pc"
objects=
for file; do
  case $file in
    *.o) objects="$objects $file" ;;
    *) install -D --mode=644 "$file" "$out/include/colane/${file#lib/}" ;;
  esac
done
# q, unlike r, keeps objects of the same name from different folders.
ar qcsD "$out/lib/libcolane.a" $objects
"""

def _colane_package_impl(ctx):
    info = ctx.attr.library[CcInfo]

    # What is reached only through implementation_deps is not among these.
    headers = [file for file in info.compilation_context.headers.to_list() if file.path.startswith("lib/")]

    objects, flags = [], []
    for linker_input in info.linking_context.linker_inputs.to_list():
        flags += [flag for flag in linker_input.user_link_flags if flag != "-pthread"]
        for library in linker_input.libraries:
            if library.alwayslink:
                fail("{} is alwayslink, which an installed archive cannot express".format(linker_input.owner))
            objects += library.pic_objects or library.objects

    template = ctx.actions.declare_file(ctx.label.name + ".pc.in")
    ctx.actions.write(template, _PKG_CONFIG.format(libraries = " ".join(flags)))

    out = ctx.actions.declare_directory(ctx.label.name)
    inputs = [ctx.executable.tool, template, ctx.file._module] + headers + objects
    ctx.actions.run_shell(
        outputs = [out],
        inputs = inputs,
        arguments = [out.path] + [file.path for file in inputs],
        command = _SCRIPT,
        mnemonic = "Package",
        use_default_shell_env = True,
    )
    return DefaultInfo(files = depset([out]), runfiles = ctx.runfiles([out]))

colane_package = rule(
    implementation = _colane_package_impl,
    attrs = {
        "library": attr.label(mandatory = True, providers = [CcInfo]),
        "tool": attr.label(mandatory = True, executable = True, cfg = "target"),
        "_module": attr.label(default = "//:MODULE.bazel", allow_single_file = True),
    },
)
