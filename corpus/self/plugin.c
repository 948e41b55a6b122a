// Built with two values of FRAME, this gives plug-ins that differ only in their rules and their
// build ids. dlopen() puts one just where the other has been.
void enter(void (*next)(unsigned long), unsigned long path) {
  volatile char frame[FRAME];
  frame[0] = 0;
  next(path);
  frame[1] = 0;
}
