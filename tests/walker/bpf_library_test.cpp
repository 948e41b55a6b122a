// unspool_bpf.h, and the profiler in examples/ that is built on it.
#include <bpf/bpf.h>
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <sstream>

#include "loader/c/unspool_bpf.h"
#include "loader/deployment.h"
#include "loader/kernel_object.h"
#include "tests/support/tools.h"

namespace unspool::test {
namespace {

using testing::HasSubstr;

// With the system's own clang if there is one, which may be much older than ours.
void build_example() {
  must_run("cmake --install " UNSPOOL_BUILD_DIR R"( --prefix $PWD/first && mv first prefix &&
    cp prefix/share/doc/unspool/examples/profiler/* . &&
    PKG_CONFIG_PATH=$(dirname $(find $PWD/prefix -name unspool.pc)) \
    make CFLAGS=-Werror CLANG=$(ls /usr/bin/clang 2>/dev/null || echo clang))");
}

// The second has no build id.
void build_plugins() {
  must_run(fmt::format(R"(gcc -O2 -shared -fPIC -DFRAME=64 '{0}' -o one.so &&
    gcc -O2 -shared -fPIC -DFRAME=96 -Wl,--build-id=none '{0}' -o two.so)",
                       source_path("corpus/self/plugin.c")));
}

TEST(BpfLibrary, CompilesForEachArchitectureWithACCompilerAlone) {
  must_run("mkdir include && ln -s /usr/include/bpf /usr/include/xxhash.h include");
  for (const Target& each : targets()) {
    EXPECT_EQ(run(fmt::format("{0}gcc -Wall -Werror -fsyntax-only -Iinclude -I{1} "
                              "-I{2}/loader/c {1}/loader/c/*.c",
                              each.gnu, UNSPOOL_SOURCE_DIR, UNSPOOL_BUILD_DIR))
                  .err,
              "");
  }
}

TEST(BpfLibrary, TheExampleBuildsFromThePackageAndFollowsPlugInsAndTheVdso) {
  build_example();
  if (const std::string missing = missing_bpf_privileges(); !missing.empty())
    GTEST_SKIP() << missing;
  build_plugins();
  must_run(fmt::format("gcc -O2 -g '{}' -o phases", source_path("corpus/stacks/phases.c")));
  // Each whole stack becomes one line of modules.
  const Ran ran = run(R"sh(
    whole() { awk '/^#/ { sub(/\+.*/, "", $2); sub(/.*\//, "", $2); line = line " " $2; next }
      { if (line ~ /^phases root/) print line; line = $1 " " $3 }' log; }
    touch log
    ./profiler store ./phases ./one.so ./two.so >log &
    for plugin in one.so two.so; do
      until whole | grep -q "vdso.* $plugin" || ! kill -0 $!; do sleep 0.1; done
      touch $plugin.done
    done
    wait $! && whole | sort -u)sh");
  EXPECT_EQ(ran.err, "");
  for (const std::string plugin : {"one.so", "two.so"}) {
    EXPECT_THAT(ran.out, HasSubstr("[vdso] libc.so.6 phases " + plugin +
                                   " phases libc.so.6 libc.so.6 phases\n"));
  }
  EXPECT_THAT(must_run("unspool symbolize log 2>&1 || true"),
              testing::ContainsRegex("spin at [^\n]*phases.c"));
}

TEST(BpfLibrary, TheWalkCompilesAfterTheKernelsOwnTypes) {
  write_file("vmlinux.h", R"(#define __VMLINUX_H__
    #include <linux/bpf.h>
    typedef __u64 uint64_t; typedef __s64 int64_t; typedef __u16 wchar_t;
    typedef _Bool bool; enum { false, true };
    struct task_struct { int pid; };
  )");
  EXPECT_EQ(run("clang --target=bpf -ffreestanding -fsyntax-only -include vmlinux.h -idirafter "
                "/usr/include/$(cc -print-multiarch) -I" UNSPOOL_SOURCE_DIR " " +
                source_path("examples/profiler/profiler.bpf.c"))
                .err,
            "");
}

// This process, and an object with our own unwinder.
class Followed : public testing::Test {
 protected:
  void SetUp() override {
    if (const std::string missing = missing_bpf_privileges(); !missing.empty())
      GTEST_SKIP() << missing;
    build_plugins();
    const std::string store = scratch("store");
    unspool_bpf_options options{};
    options.store = store.c_str();
    options.context = &warnings_;
    options.warn = [](void* all, const char* module, const char* cause) {
      *static_cast<std::string*>(all) += fmt::format("{}: {}\n", module, cause);
    };
    bpf_.reset(unspool_bpf_open(object_.get(), &options));
    ASSERT_TRUE(object_.load("on_request").loaded);
  }

  // What a walk would say of itself, some time from now.
  uwt_stack stack_of(uint32_t pid, uint64_t seconds) const {
    uwt_process process{};
    bpf_map_lookup_elem(bpf_map__fd(object_.map("processes")), &pid, &process);
    return {uwt_now() + seconds * std::nano::den, pid, pid, process.generation, 0, UWT_ROOT, {}};
  }
  int follow(const uwt_stack& stack) { return unspool_bpf_follow(bpf_.get(), &stack); }

  KernelObject object_{unwinder_object_file().bytes};
  std::unique_ptr<unspool_bpf, decltype(&unspool_bpf_close)> bpf_{nullptr, unspool_bpf_close};
  std::string warnings_;
};

TEST_F(Followed, AStackIsStaleOnlyIfCodeHasGone) {
  must_run("unspool compile --store store one.so");
  ASSERT_EQ(unspool_bpf_update(bpf_.get(), getpid()), 0);
  void* plugin = dlopen(scratch("one.so").c_str(), RTLD_NOW);
  EXPECT_EQ(follow(stack_of(getpid(), 1)), 0);
  unspool_bpf_site site{};
  ASSERT_TRUE(unspool_bpf_locate(bpf_.get(), getpid(),
                                 std::bit_cast<uintptr_t>(dlsym(plugin, "enter")), &site));
  EXPECT_EQ(site.address, address_of(Binary(map_file(site.path)), "enter"));
  dlclose(plugin);
  EXPECT_EQ(follow(stack_of(getpid(), 1)), -ESTALE);
  EXPECT_EQ(follow(stack_of(getpid(), 1)), 0);
}

TEST_F(Followed, TheSidecarOfAnotherBuildIsRefused) {
  must_run("unspool compile two.so && cp two.so.uwt one.so.uwt");
  const std::array plugins{dlopen(scratch("one.so").c_str(), RTLD_NOW),
                           dlopen(scratch("two.so").c_str(), RTLD_NOW)};
  ASSERT_EQ(unspool_bpf_update(bpf_.get(), getpid()), 0);
  std::ranges::for_each(plugins, dlclose);
  EXPECT_THAT(warnings_, HasSubstr("one.so: it has no sidecar of this build"));
  EXPECT_THAT(warnings_, testing::Not(HasSubstr("two.so")));
}

TEST_F(Followed, AProcessOutlivesItsFirstThread) {
  write_file("orphan.c", R"(
    #define _GNU_SOURCE
    #include <pthread.h>
    #include <stdio.h>
    #include <unistd.h>
    static pthread_t first;
    static void* wait_here(void* unused) {
      pthread_join(first, NULL);
      printf("%d %d\n", getpid(), gettid());
      fflush(stdout);
      sleep(300);
      return unused;
    }
    int main(void) {
      first = pthread_self();
      pthread_create(&(pthread_t){0}, NULL, wait_here, NULL);
      pthread_exit(NULL);
    })");
  std::istringstream ids(must_run(
      "gcc -pthread orphan.c -o orphan && mkfifo ids && { ./orphan >ids 2>&1 & head -n 1 ids; }"));
  uwt_stack stack = stack_of(0, 0);
  ASSERT_TRUE(ids >> stack.pid >> stack.tid);
  EXPECT_EQ(follow(stack), 0);
  EXPECT_NE(stack_of(stack.pid, 0).generation, 0);
  kill(stack.pid, SIGKILL);
}

TEST_F(Followed, AProcessIsForgottenOnceLaterStacksArrive) {
  const uint32_t child = fork();
  if (child == 0) _exit(pause());
  EXPECT_EQ(follow(stack_of(child, 0)), 0);
  EXPECT_NE(stack_of(child, 0).generation, 0);
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  EXPECT_EQ(follow(stack_of(getpid(), 2)), 0);
  EXPECT_EQ(stack_of(child, 0).generation, 0);
}

}  // namespace
}  // namespace unspool::test
