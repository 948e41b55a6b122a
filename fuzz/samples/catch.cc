// Landing pads, a jump table, and names with templates in them.
template <class... Types>
struct Guard {
  ~Guard();
};

int work(int);

template <class... Types>
int attempt(int kind, Types... more) {
  Guard<Guard<Types>...> guard;
  try {
    switch (kind) {
      case 0: return work(1) + 1;
      case 1: return work(work(2));
      case 2: return work(3) * (more + ...);
      case 3: throw kind;
      case 4: return work(5) - kind;
    }
  } catch (int caught) {
    return work(caught);
  }
  return 0;
}

template int attempt(int, int, char);

// As rustc would name it.
int rust(int kind) asm("_RINvCs1_4demo3runTNtB2_1ABe_EEB2_");
int rust(int kind) { return work(kind) + 1; }
