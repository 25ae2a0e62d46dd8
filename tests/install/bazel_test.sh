#!/usr/bin/env bash
# Usage: bazel_test.sh MODULE.bazel|WORKSPACE
# A Bazel project of its own takes the working tree from a git URL, with none of our options and the default compiler.
checkout=$(dirname "$(readlink -f MODULE.bazel)")
# shellcheck source=tests/install/checks.sh
source tests/install/checks.sh
# shellcheck source=scripts/setup.sh
source "$checkout/scripts/setup.sh"
cache=${LAUNCHERS:-$cache}
cp "$checkout/.bazelversion" .
find_bazel

# The user's own settings, such as hooks or signing, have no business here.
export GIT_CONFIG_GLOBAL=/dev/null
clone=$TEST_TMPDIR/colane
git init --quiet "$clone"
git -C "$clone" --work-tree="$checkout" add --all
git -C "$clone" -c user.name=test -c user.email=test@localhost commit --quiet --message='The working tree'

save app.cpp
save BUILD
save "$1"
sed -i "s|/path/to/colane|$clone|; s|COMMIT|$(git -C "$clone" rev-parse HEAD)|" "$1"

# module NAME [FOLDER]: stands in for a module of the registry, with these contents or none.
module() {
  local copy=$TEST_TMPDIR/modules/$1
  mkdir -p "$copy"
  (($# == 1)) || cp --recursive "$2/." "$copy"
  echo "module(name = '$1')" >"$copy/MODULE.bazel"
  options+=("--override_module=$1=$copy")
}

bazel+=(--ignore_all_rc_files --batch "--output_base=$TEST_TMPDIR/output"
  --host_jvm_args=-XX:+UseSerialGC --host_jvm_args=-XX:TieredStopAtLevel=1)
if [[ $1 == WORKSPACE ]]; then
  options=(--noenable_bzlmod)
  if has_debian_rules; then mapfile -t options < <(offline_options); fi
else
  options=(--noenable_workspace --lockfile_mode=off)
  if has_debian_rules; then
    mkdir "$TEST_TMPDIR/registry"
    options+=("--registry=file://$TEST_TMPDIR/registry" --experimental_repository_disable_download)
    module rules_cc "$debian_rules_cc"
    module platforms "$("${bazel[@]}" info --noenable_bzlmod install_base)/platforms"
    echo "use_repo(use_extension('//host:extension.bzl', 'host_platform'), 'host_platform')" \
      >>"$TEST_TMPDIR/modules/platforms/MODULE.bazel"
    # Bazel's own module depends on these, and building C++ uses none.
    for name in apple_support buildozer protobuf rules_{java,license,proto,python} zlib; do module "$name"; done
  fi
fi

options+=("--disk_cache=$cache/disk" --noshow_progress)
if [[ $1 == WORKSPACE ]]; then
  "${bazel[@]}" build "${options[@]}" //:app
  check_app env COLANE_RANKS=3 bazel-bin/app
else
  # The command is slow to compile, so only one of the two tests builds it.
  "${bazel[@]}" build "${options[@]}" //:app @colane//tools:colane
  check_app bazel-bin/external/colane*/tools/colane run -n 3 bazel-bin/app
fi
