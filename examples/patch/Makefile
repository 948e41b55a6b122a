main: main.cpp hop.o
	$(CXX) $^ -o $@

%.o: %.S
	$(CC) -c $< -o $@
	unspool patch --in-place $@

.DELETE_ON_ERROR:
