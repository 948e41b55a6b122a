// Sorts, hashes and allocates, in code that the JIT compiles meanwhile.
import java.util.*;

public class Work {
  static int fibonacci(int n) {
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
  }

  public static void main(String[] arguments) {
    Random random = new Random(1);
    long sum = 0;
    for (int round = 0; round < 300; ++round) {
      Map<String, Integer> counts = new TreeMap<>();
      for (int i = 0; i < 10000; ++i) counts.merge("key" + random.nextInt(5000), 1, Integer::sum);
      sum += counts.size() + fibonacci(28);
    }
    System.out.println(sum);
  }
}
