#!/usr/bin/env bash
# CMake and pkg-config build a program against the tarball, after it was moved to a path with a space.
# shellcheck source=tests/install/checks.sh
source tests/install/checks.sh
unpack_to 'some where'
save app.cpp
save CMakeLists.txt

follow 'build with CMake'
check_app env COLANE_RANKS=3 build/app

follow 'build with pkg-config'
check_app "$prefix/bin/colane" run -n 3 ./app

echo "no development package of a dependency is linked"
if pkg-config --libs-only-l colane | xargs -n 1 | grep -vxE -- '-lcolane|-ldl|-l:lib[a-z]+\.so\.[0-9]+'; then
  fail "these libraries are not named as a program loads them"
fi

version=$(pkg-config --modversion colane)
[[ $("$prefix/bin/colane" --version) == *"$version"* ]] || fail "bin/colane is not version $version"

# finds REQUEST: whether find_package(colane REQUEST) succeeds.
finds() {
  sed -i "s/^find_package(.*/find_package(colane $1 REQUIRED)/" CMakeLists.txt
  cmake -B build &>cmake.log
}
for request in '' "$version EXACT" "0.0.1...$version"; do
  finds "$request" || fail "CMake did not find '$request': $(<cmake.log)"
done
for request in "$version.1" 99 '0.0.1 EXACT' 0.0.1...0.0.2 "0.0.1...<$version"; do
  if finds "$request"; then fail "CMake took version $version for '$request'"; fi
  grep -q "version: $version" cmake.log || fail "CMake failed for another reason: $(<cmake.log)"
done
