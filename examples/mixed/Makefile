# A static program of C++, Rust and assembly, whose gate looks only at what is in src/.
# Debug information is what tells that code from the libraries'.
app: src/main.cpp src/sum.S libsquare.a
	$(CXX) -O2 -g -static $^ -o $@

libsquare.a: src/square.rs
	rustc -O -g --crate-type staticlib $< -o $@

check: app
	unspool check app --only 'src/*' --fail-on no-cfi

.PHONY: check
