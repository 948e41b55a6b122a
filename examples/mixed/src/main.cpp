#include <cstdio>

extern "C" long square(long number);
extern "C" long sum_up_to(long count, long (*term)(long));

int main() { std::printf("%ld\n", sum_up_to(10, square)); }
