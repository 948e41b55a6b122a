// Divides by zero in a callback, so that there is assembly between the crash and main().
void each(long (*callback)(long), long count);

static long share(long n) { return 100 / n; }

int main(void) { each(share, 3); }
