# shellcheck shell=bash
# What the tests of docs/installing.md share. Sourcing it leaves the test in an empty folder.
set -euo pipefail
runfiles=$PWD
mkdir "$TEST_TMPDIR/user"
cd "$TEST_TMPDIR/user"

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# snippet TITLE: prints the page's code block whose first line is the comment TITLE.
snippet() {
  awk -v title="$1" '/^```/ { inside = 0 } $0 == "# " title || $0 == "// " title { inside = found = 1 } inside
    END { exit !found }' "$runfiles/docs/installing.md" || fail "docs/installing.md has no snippet '$1'"
}

# shellcheck disable=SC2094  # The title is the file's name.
save() { snippet "$1" >"$1"; }

follow() {
  local commands
  commands=$(snippet "$1")
  eval "$commands"
}

# unpack_to FOLDER: unpacks the tarball, moves it, and sets `prefix`.
unpack_to() {
  ln -s "$runfiles/colane.tar.gz" .
  follow unpack
  mv "$prefix" "$1"
  prefix=$PWD/$1
}

# check_app COMMAND...: runs the page's program on three ranks.
check_app() {
  local output
  output=$("$@")
  [[ $output == '3 ranks' ]] || fail "$* printed '$output'"
}
