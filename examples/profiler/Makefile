CLANG ?= clang
FLAGS := -O2 -g -Wall $(shell pkg-config --cflags unspool-bpf)

all: profiler profiler.bpf.o

profiler: profiler.c sample.h
	$(CC) $(FLAGS) $(CFLAGS) $< -o $@ $(shell pkg-config --libs unspool-bpf)

# Debian keeps <asm/types.h> in a folder for each architecture.
profiler.bpf.o: profiler.bpf.c sample.h
	$(CLANG) --target=bpf -mcpu=v3 -ffreestanding $(FLAGS) \
	  -idirafter /usr/include/$(shell cc -print-multiarch) -c $< -o $@
