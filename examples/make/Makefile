all: libtwice.so.uwt

libtwice.so: ../cmake/twice.S
	$(CC) -g -shared $< -o $@

%.uwt: %
	unspool compile --repair $<

check: libtwice.so
	unspool check $<

.PHONY: all check
