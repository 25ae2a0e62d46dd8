#include "tests/tuning/support.hpp"

#include <map>

namespace colane::testing {

TEST_CASE("a file of version 1 keeps its meaning") {
  CHECK(*detail::resolve({.config = version_1_file}).host_radix == 4);
  CHECK(choice_in(version_1_file, {63}) == "knomial/3");
  CHECK(choice_in(version_1_file, {64}) == "knomial/2");
  CHECK(choice_in(version_1_file, {4095}) == "knomial/2");
  CHECK_THAT(choice_in(version_1_file, {4096}), Catch::StartsWith("scatter_reduce"));
  CHECK(choice_in(version_1_file, {65536, collective::broadcast}) == "built in");
  CHECK(choice_in(version_1_file, {65536, collective::broadcast, regular_places(8, 4, 1)}) == "scatter_allgather/4");
  situation grace{.size = 1024, .places = regular_places(72, 72, 1), .cpu = {"nvidia", "grace"}};
  CHECK(choice_in(version_1_file, grace) == "hierarchical/6");
  grace.size = 1 << 20;
  CHECK(choice_in(version_1_file, grace) == "hierarchical/12");
}

TEST_CASE("the struct wins over the variable, and that over the file") {
  const scoped_variable config("COLANE_CONFIG",
                               file_with("sl = 1\nCOLANE_HOST_RADIX = 3\nTeam_Cache = 2\nteam_cache = 5\npin = OFF\n"
                                         "[ppn=2]\n[Default]\ntransports = TCP, shm\njob = \"a.b c\" # why\n"));
  const scoped_variable sl("COLANE_SL", "2");
  const scoped_variable radix("COLANE_HOST_RADIX", "4");
  const options settings = detail::resolve({.sl = 3});
  CHECK(*settings.sl == 3);
  CHECK(*settings.host_radix == 4);
  CHECK(*settings.team_cache == 5);
  CHECK(!*settings.pin);
  CHECK(*settings.transports == "tcp, shm");
  CHECK(*settings.job == "a.b c");
  const auto reports = detail::report_settings({});
  CHECK(std::ranges::find(reports, "team_cache", &detail::setting_report::name)->origin == "file");
  CHECK(*detail::resolve({.config = file_with("team_cache = 7")}).team_cache == 7);
}

TEST_CASE("each condition of a header must hold") {
  // Two hosts of 12 ranks, which is too few for socket leaders, on two sockets each.
  const situation call{.places = regular_places(24, 12, 2)};
  const auto [header, matches] = GENERATE(table<std::string, bool>({
      {"vendor=amd model=rome team_size=24 ppn=12 sock=6 nnodes=2", true},
      {"team_size=24-30 ppn=1-12 sock=6-6 nnodes=2-inf", true},
      {"", true},
      {"default", true},
      {"vendor=intel", false},
      {"vendor=amd model=milan", false},
      {"team_size=25-30", false},
      {"ppn=1-11", false},
      {"sock=12", false},
      {"vendor=amd model=rome team_size=1-100000 ppn=1-100000 sock=1-100000 nnodes=1", false},
  }));
  INFO(header);
  CHECK(choice_by("[ppn=99]\n[" + header + "]\ntune = allreduce:@ring", call) == (matches ? "ring" : "built in"));
}

TEST_CASE("unequal hosts match only a range that holds them all") {
  const situation call{.places = regular_places(7, 4, 1)};
  CHECK(choice_by("[ppn=4]\ntune=allreduce:@ring", call) == "built in");
  CHECK(choice_by("[ppn=3]\ntune=allreduce:@ring", call) == "built in");
  CHECK(choice_by("[ppn=3-4]\ntune=allreduce:@ring", call) == "ring");
}

TEST_CASE("the last match wins for each key, and an earlier section gives the rest") {
  const std::string generic = "[nnodes=1]\ntune = allreduce:@knomial\nallreduce_radix = 3\n";
  CHECK(choice_by(generic + "[ppn=8]\nallreduce_radix = 5") == "knomial/5");
  CHECK(choice_by(generic + "[ppn=8]\ntune = allreduce:@tree") == "tree/3");
  CHECK(choice_by(generic + "[ppn=9]\ntune = allreduce:@tree") == "knomial/3");
  CHECK(choice_by("[ppn=8]\ntune = allreduce:@tree\n" + generic) == "knomial/3");
  CHECK(choice_by("tune = allreduce:@ring\n[ppn=8]\ntune = broadcast:@tree") == "built in");
  CHECK(choice_by("tune = allreduce:@ring\n[ppn=8]\nbroadcast_tune = @tree") == "ring");
  CHECK(choice_by("tune = allreduce:@ring\nallreduce_tune = @tree:radix=2") == "tree/2");
}

TEST_CASE("COLANE_TUNE wins where it covers a call, and leaves the rest to the file") {
  const std::string path = file_with("tune = allreduce:@ring\nallreduce_knomial_radix = 3");
  const scoped_variable tune("COLANE_TUNE", "allreduce:0-1k:@knomial#allreduce:1k-2k:@0:radix=5");
  CHECK(choice_in(path, {8}) == "knomial/3");
  CHECK(choice_in(path, {1024}) == "knomial/5");
  CHECK(choice_in(path, {2048}) == "ring");
}

TEST_CASE("a rule may list collectives, sizes and team sizes") {
  const std::string text = "tune = allreduce,allgather:0-16,1k-2k:[2-4,8]:@ring";
  CHECK(choice_by(text, {8}) == "ring");
  CHECK(choice_by(text, {1024, collective::allgather}) == "ring");
  CHECK(choice_by(text, {16}) == "built in");
  CHECK(choice_by(text, {.places = regular_places(5, 5, 1)}) == "built in");
  CHECK(choice_by("tune = @ring", {8, collective::reduce_scatter}) == "ring");
}

TEST_CASE("spelling does not change the meaning") {
  const std::string text = GENERATE(
      "[vendor=amd ppn=4-8]\ntune=allreduce:0-4k:@tree:radix=3#allreduce:4k-inf:@ring\n",
      "\xEF\xBB\xBF[vendor=amd ppn=4-8]\r\ntune=allreduce:0-4096:@tree:radix=3#allreduce:4096b-inf:@ring\r\n",
      "# old Mac\r[vendor=amd ppn=4-8]\rtune=allreduce:0-4k:@tree:radix=3#allreduce:4k-inf:@ring",
      "[vendor=amd\u00A0ppn=4-8]\ntune\u00A0=\u00A0allreduce:0-4k:@tree:radix=3#allreduce:4k-inf:@ring\n",
      "[VENDOR=AMD PPN=4-8]\nCOLANE_TUNE=ALLREDUCE:0-4K:@TREE:RADIX=3#AllReduce:4KiB-INF:@Ring",
      "  [ vendor = amd,\tppn = 4 - 8 ]\n\n\ttune = allreduce : 0 - 4 KB : @tree : radix = 3 # allreduce : 4k-inf : "
      "@ring ",
      "; a\n#\n[vendor=amd ppn=4-8] # [b]\ntune=allreduce:0-4k:@tree:radix=3#allreduce:4k-inf:@ring # note: c, d\n",
      "[vendor=amd ppn=4-8] ; b\ntune = \"allreduce:0-4k:@tree:radix=3#allreduce:4k-inf:@ring\" ; allreduce:@tree\n");
  INFO(text);
  CHECK(choice_by(text, {4095}) == "tree/3");
  CHECK(choice_by(text, {4096}) == "ring");
  CHECK(choice_by(text, {.cpu = {"intel", "skylake"}}) == "built in");
}

TEST_CASE("a mistake gives the file, the line, the section, the key and the cause") {
  const auto [line, complaint] = GENERATE(table<std::string, std::string>({
      {"tune = allreduce:0-4q:@ring", "key tune: \"4q\" is no size"},
      {"tune = allreduce:4k-1k:@ring", "\"4k-1k\" holds no size"},
      {"tune = allreduce:0-99999999999t:@ring", "too large"},
      {"tune = allreduce:4k:@ring", "\"4k\" is no range"},
      {"tune = alreduce:@ring", "\"alreduce\" is no collective"},
      {"Tune = allreduce:@rng", "key Tune: \"allreduce:@rng\" names no algorithm of allreduce; it has @tree, @knomial"},
      {"tune = allreduce:0-4k", "neither an @algorithm nor radix=N"},
      {"tune = allreduce:@tree:4", "bare number"},
      {"tune = allreduce:@ring:radix=2", "\"ring\" takes no radix"},
      {"tune = allreduce:@ring:@tree", "second of its kind"},
      {"scan_tune = allreduce:@ring", "another collective"},
      {"allreduce_knomial_radix = 1", "\"1\" is no radix from 2"},
      {"allreduce_radix = 2 4", "key allreduce_radix: \"2 4\""},
      {"allreduce_radix = 2,4", "two radixes"},
      {"UCC_TL_UCP_ALLREDUCE_KN_RADIX = 0-4k:host", "key UCC_TL_UCP_ALLREDUCE_KN_RADIX: \"0-4k:host\" is neither"},
      {"tunes = @ring", "key tunes: there is no such key; the nearest is tune"},
      {"host_radix = 4", "key host_radix: it is a setting of the whole process"},
      {"tune", "neither KEY = VALUE"},
      {"[ppn=2", "does not end in ]"},
  }));
  const std::string path = file_with("# first\n[ppn=99]\n" + line + "\n");
  CHECK_THROWS_WITH(choice_in(path), Contains(path + ":3, section [ppn=99]") && Contains(complaint));
}

TEST_CASE("a bad header, setting, version or file is an error too") {
  CHECK_THROWS_WITH(choice_by("[pnn=2]"), Contains(":1, section [pnn=2]: \"pnn=2\" is no condition"));
  CHECK_THROWS_WITH(choice_by("[ppn=8-2]"), Contains("ends before it begins"));
  CHECK_THROWS_WITH(choice_by("[ppn=two]"), Contains("\"two\" is neither a number"));
  CHECK_THROWS_WITH(choice_by("[ppn=2 ppn=3]"), Contains("appears twice"));
  CHECK_THROWS_WITH(choice_by("sl = 16"), Contains("key sl: it is \"16\", but must be 0 to 15"));
  CHECK_THROWS_WITH(choice_by("config = other"), Contains("cannot name another"));
  CHECK_THROWS_WITH(choice_by("version = 2\nnew syntax"), Contains("reads only version 1"));
  CHECK_THROWS_WITH(choice_by(std::string("\xFF\xFEs\0l\0", 6)), Contains("not UTF-8"));
  CHECK_THROWS_WITH(choice_in("no/such.conf"), Contains("no/such.conf: No such file"));
  CHECK_THROWS_WITH(choice_in("tests"), Contains("tests: Is a directory"));
  const scoped_variable tune("COLANE_TUNE", "allreduce:@9");
  CHECK_THROWS_WITH(choice_in(""), Contains("COLANE_TUNE") && Contains("names no algorithm"));
}

TEST_CASE("UCC's keys take effect, and one line lists the rest") {
  const std::string path = file_with(
      "UCC_CLS=basic,hier\n"
      "[vendor=amd model=rome team_size=8]\n"
      "UCC_TL_UCP_ALLREDUCE_KN_RADIX=0-32:host:5,0-32:cuda:7,32-inf:auto\n"
      "UCC_TL_UCP_ALLREDUCE_SRA_KN_RADIX=512-2048:host:3,2048-inf:host:200\n"
      "UCC_TL_UCP_TUNE=allreduce:0-512:@0#allreduce:512-inf:host:inf:@1#alltoall:0#bcast:@dbt\n"
      "UCC_CLS=basic\n");
  CHECK(choice_in(path, {31}) == "knomial/5");
  CHECK(choice_in(path, {512}) == "scatter_reduce/3");
  CHECK(choice_in(path, {2048}) == "scatter_reduce/200");
  CHECK(coll::tuning(coll::tuning_source::of({.config = path})).ignored() ==
        path +
            ": ignored what only UCC has: UCC_CLS, 0-32:cuda:7 in UCC_TL_UCP_ALLREDUCE_KN_RADIX, "
            "alltoall:0 in UCC_TL_UCP_TUNE, bcast:@dbt in UCC_TL_UCP_TUNE");
}

TEST_CASE("hwloc's attributes give the names that files use") {
  const auto name = [](const std::map<std::string, std::string>& facts) {
    const coll::processor cpu =
        coll::name_processor([&](const char* key) { return facts.contains(key) ? facts.at(key) : "unknown"; });
    return cpu.vendor + " " + cpu.model;
  };
  const auto x86 = [&](const char* vendor, const char* family, const char* model) {
    return name({{"CPUVendor", vendor}, {"CPUFamilyNumber", family}, {"CPUModelNumber", model}});
  };
  CHECK(x86("GenuineIntel", "6", "85") == "intel skylake");
  CHECK(x86("GenuineIntel", "6", "79") == "intel broadwell");
  CHECK(x86("GenuineIntel", "6", "15") == "intel 6_15");
  CHECK(x86("AuthenticAMD", "23", "49") == "amd rome");
  CHECK(name({{"CPUImplementer", "0x41"}, {"CPUPart", "0xd4f"}}) == "nvidia grace");
  CHECK(name({{"CPUImplementer", "0x41"}, {"CPUPart", "0xd0c"}}) == "arm 0x41_0xd0c");
  CHECK(name({}) == "unknown unknown");
}

}  // namespace colane::testing
