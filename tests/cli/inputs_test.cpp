// Directories and packages: everything in them is checked, or named as left out.
#include "tests/support/tools.h"

namespace unspool::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

// root/usr/lib has good.so, bad.so with a wrong row, and things that are no code.
void make_tree() {
  write_file("good.s", ".globl f; .type f,@function; f: .cfi_startproc; ret; .cfi_endproc\n");
  must_run(R"(sed 's/ret/push %rbx; pop %rbx; ret/' good.s >bad.s && mkdir -p root/usr/lib
    for name in good bad; do gcc -shared -nostdlib $name.s -o root/usr/lib/$name.so; done
    cp root/usr/lib/*.so . && ln -s good.so root/usr/lib/alias.so
    echo notes | gzip >root/usr/notes.gz)");
}

std::vector<std::string> members_of(const std::string& arguments) {
  std::vector<std::string> members;
  for (const auto& file : unspool_json(arguments)) members.push_back(text_at(file, "member"));
  std::ranges::sort(members);
  return members;
}

struct Packer {
  const char* file;
  const char* command;
};

class Package : public testing::TestWithParam<Packer> {};
INSTANTIATE_TEST_SUITE_P(
    All, Package,
    testing::Values(
        Packer{"p.tar", "tar -C root -cf p.tar ."}, Packer{"p.tgz", "tar -C root -czf p.tgz usr"},
        Packer{"p.tar.xz", "tar -C root -cJf p.tar.xz usr"},
        Packer{"p.whl", "cd root && zip -qry ../p.whl usr"},
        Packer{"p.conda", R"(tar -C root --zstd -cf pkg-p-1.tar.zst usr && echo {} >metadata.json
          zip -q0 p.conda metadata.json pkg-p-1.tar.zst)"},
        // Alpine joins two streams, of which the first lacks a tarball's end.
        Packer{"p.apk", R"(echo x >.PKGINFO && tar -cf - .PKGINFO | head -c 1024 | gzip >p.apk
          tar -C root -czf - usr >>p.apk)"},
        Packer{"p.deb", R"(mkdir -m 755 root/DEBIAN
          printf 'Package: pp\nVersion: 1\nArchitecture: all\nMaintainer: -\nDescription: -\n' \
            >root/DEBIAN/control && dpkg-deb -b root p.deb)"},
        Packer{"p.rpm", R"(printf 'Name: p\nVersion: 1\nRelease: 1\nSummary: -\nLicense: -
%%description\n%%install\ncp -a %s/root/usr %%{buildroot}\n%%files\n/usr\n' "$PWD" >p.spec
          HOME=$PWD rpmbuild -bb p.spec -D '_build_id_links none' -D '__os_install_post %nil' \
            -D 'debug_package %nil' && mv rpmbuild/RPMS/*/p-1*.rpm p.rpm)"}));

TEST_P(Package, EachBinaryIsCheckedUnderItsNameAndACutOneIsRefused) {
  make_tree();
  must_run(GetParam().command);
  const std::string file = GetParam().file;
  EXPECT_THAT(members_of("check " + file), ElementsAre("usr/lib/bad.so", "usr/lib/good.so"));
  const Ran ran = run("unspool check " + file);
  EXPECT_EQ(ran.exit, 1);
  EXPECT_THAT(ran.out, HasSubstr(file + "(usr/lib/bad.so): error"));

  const Ran cut = run(
      fmt::format("truncate -s $(($(stat -c %s {0}) / 2)) {0}; unspool check good.so {0}", file));
  EXPECT_EQ(cut.exit, 2);
  EXPECT_THAT(cut.err, HasSubstr("error: " + file));
}

TEST(Packages, NestAndServeBudgetAndTheStore) {
  make_tree();
  must_run("gzip -k bad.so && zip -q inner.zip good.so && tar czf p.tgz inner.zip bad.so.gz");
  for (const std::string command : {"check", "budget", "compile --store store"})
    EXPECT_THAT(members_of(command + " p.tgz"), ElementsAre("bad.so.gz", "inner.zip/good.so"));
  EXPECT_THAT(run("unspool compile p.tgz").err, HasSubstr("--store"));
}

TEST(Packages, ATarballIsReadToItsEnd) {
  make_tree();
  EXPECT_EQ(run("(tar cz good.so; tar cz bad.so) >joined.tgz; unspool check joined.tgz").exit, 1);
  EXPECT_EQ(
      run("tar -b1 -c good.s good.so bad.so | head -c 1024 >cut.tar; unspool check good.so cut.tar")
          .exit,
      2);
}

TEST(Packages, AHardLinkIsNoSecondFile) {
  make_tree();
  must_run(
      "ln good.so twin.so && tar cf p.tar good.so twin.so && ls good.so twin.so | cpio -oH newc "
      ">p.cpio");
  const Ran ran = run("unspool check p.tar p.cpio --format json");
  EXPECT_EQ(parse_json_lines(ran.out).size(), 2);
  EXPECT_EQ(ran.err, "");
}

TEST(Packages, AHardLinkIsSelectedByEitherName) {
  make_tree();
  must_run(R"(ln bad.so twin.so && tar cf p.tar bad.so good.so twin.so
    ls bad.so good.so twin.so | cpio -oH newc >p.cpio)");
  for (const std::string check : {"check p.tar", "check p.cpio"}) {
    EXPECT_THAT(members_of(check + " --except bad.so"), ElementsAre("good.so", "twin.so"));
    EXPECT_THAT(members_of(check + " --except twin.so"), ElementsAre("bad.so", "good.so"));
    for (const char* name : {"bad.so", "twin.so"})
      EXPECT_EQ(run(fmt::format("unspool {} --only {}", check, name)).exit, 1) << check << name;
    EXPECT_EQ(run("unspool " + check + " --except bad.so --except twin.so").exit, 0);
  }
}

TEST(Packages, WithAWrongGzipChecksumAreRefused) {
  make_tree();
  must_run(R"(tar czf p.tgz good.so && gzip <good.so >p.gz
    printf 'Name: p\nVersion: 1\nRelease: 1\nSummary: -\nLicense: -
%%description\n%%install\ncp %s/good.so %%{buildroot}\n%%files\n/good.so\n' "$PWD" >p.spec
    HOME=$PWD rpmbuild -bb p.spec -D '_build_id_links none' -D '__os_install_post %nil' \
      -D 'debug_package %nil' -D '_binary_payload w1.gzdio' && mv rpmbuild/RPMS/*/p-1*.rpm p.rpm)");
  for (const std::string name : {"p.tgz", "p.gz", "p.rpm"}) {
    EXPECT_EQ(run("unspool check " + name).exit, 0) << name;
    constexpr size_t kTrailerSize = 8;
    std::string bytes = read_file(name);
    bytes[bytes.size() - kTrailerSize] ^= 1;
    write_file(name, bytes);
    const Ran ran = run("unspool check " + name);
    EXPECT_EQ(ran.exit, 2) << name;
    EXPECT_THAT(ran.err, HasSubstr("damaged package"));
  }
}

TEST(Packages, NamesNeverReachTheFileSystem) {
  make_tree();
  must_run(R"(mkdir in && tar -cPf in/p.tar --transform 's|^|../escaped-é-|' good.so)");
  EXPECT_EQ(run("cd in && unspool check p.tar && unspool compile p.tar --store s").exit, 0);
  EXPECT_THAT(members_of("check in/p.tar"), ElementsAre("../escaped-é-good.so"));
  EXPECT_EQ(must_run("find . -name 'escaped*'"), "");
}

TEST(Packages, ThatExpandOrNestWithoutEndAreRefused) {
  make_tree();
  must_run(R"(cp good.so big.so && truncate -s 1G big.so && tar -S --zstd -cf bomb.tar.zst big.so
    cp good.so layer; for i in $(seq 10); do tar cf next layer && mv next layer; done)");
  EXPECT_THAT(run("unspool check bomb.tar.zst").err, HasSubstr("more than the limit"));
  EXPECT_THAT(run("unspool check layer").err, HasSubstr("nest more than"));
}

TEST(Directory, FollowsALinkOutButChecksALibraryOnce) {
  make_tree();
  must_run("rm root/usr/lib/bad.so && ln -s .. root/usr/loop");
  const Ran quiet = run("unspool check root --format json");
  EXPECT_EQ(parse_json_lines(quiet.out).size(), 1);
  EXPECT_THAT(quiet.err, testing::Not(HasSubstr("warning")));
  EXPECT_EQ(run("ln -s ../bad.so root/out.so && unspool check root").exit, 1);
}

TEST(Directory, NamesWhatItSkips) {
  make_tree();
  const Ran ran = run(R"(mkdir in && cp good.so in && cp bad.so in/ppc.so
    printf '\25' | dd of=in/ppc.so bs=1 seek=18 conv=notrunc 2>/dev/null
    ln -s nowhere in/dangling && ln -s ../root in/elsewhere && unspool check in)");
  EXPECT_EQ(ran.exit, 0);
  EXPECT_THAT(ran.err, AllOf(HasSubstr("skipped in/ppc.so: unsupported architecture"),
                             HasSubstr("skipped in/dangling"), HasSubstr("skipped in/elsewhere")));
}

TEST(Directory, NoticesADownloadOrALinkThatWasCutShort) {
  make_tree();
  EXPECT_THAT(run("mkdir in && cp good.so in && : >in/libcut.so.1 && unspool check in").err,
              HasSubstr("skipped in/libcut.so.1: not an ELF file"));
  for (const char* make : {": >in/p.whl", "echo '<html>404' >in/p.whl"})
    EXPECT_EQ(run(fmt::format("{} && unspool check in", make)).exit, 2) << make;
}

TEST(Directory, AnEmptyOneIsAnErrorButAPackageOfDocumentsIsNot) {
  make_tree();
  must_run("mkdir empty && tar cf docs.tar good.s");
  EXPECT_EQ(run("unspool check good.so empty").exit, 2);
  EXPECT_EQ(run("unspool check docs.tar").exit, 2);
  const Ran ran = run("unspool check good.so docs.tar");
  EXPECT_EQ(ran.exit, 0);
  EXPECT_THAT(ran.err, HasSubstr("skipped docs.tar"));
}

TEST(Budget, ALibraryWithoutRowsDoesNotFit) {
  write_file("f.c", "int g(void); int f(void) { return g() + 1; }");
  must_run("gcc -O2 -shared -fPIC -fno-asynchronous-unwind-tables f.c -o bare.so");
  for (const auto& budget : unspool_json("budget bare.so --profile unspool,otel"))
    EXPECT_EQ(budget.getBoolean("fits"), false);
  EXPECT_EQ(run("unspool budget bare.so --repair").exit, 0);
}

}  // namespace
}  // namespace unspool::test
