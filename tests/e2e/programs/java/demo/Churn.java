package demo;

import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.function.LongUnaryOperator;

/** Loads, runs and unloads classes that differ only in name, so that each takes the memory of one
 * before. Class number n runs under the method from(n % 5). The second argument is how many run
 * between two collections. */
public class Churn {
    public static class Copy00000 implements LongUnaryOperator {
        public long applyAsLong(long x) {
            for (long i = 0; i < 20_000; i++)
                x = x * 31 + (x >>> 7);
            return x;
        }
    }

    static class Loader extends ClassLoader {
        Object copy(String original, int number) throws Exception {
            String renamed = original.replace("Copy00000", "Copy" + (10_000 + number));
            byte[] bytes = renamed.getBytes(StandardCharsets.ISO_8859_1);
            return defineClass(null, bytes, 0, bytes.length).getConstructor().newInstance();
        }
    }

    static long from0(LongUnaryOperator copy, long x) { return copy.applyAsLong(x); }
    static long from1(LongUnaryOperator copy, long x) { return copy.applyAsLong(x); }
    static long from2(LongUnaryOperator copy, long x) { return copy.applyAsLong(x); }
    static long from3(LongUnaryOperator copy, long x) { return copy.applyAsLong(x); }
    static long from4(LongUnaryOperator copy, long x) { return copy.applyAsLong(x); }

    static void use(LongUnaryOperator copy, int caller) {
        for (long x = 1, end = System.nanoTime() + 15_000_000; System.nanoTime() < end;)
            Budget.sink = x = caller == 0   ? from0(copy, x)
                              : caller == 1 ? from1(copy, x)
                              : caller == 2 ? from2(copy, x)
                              : caller == 3 ? from3(copy, x)
                                            : from4(copy, x);
    }

    public static void main(String[] arguments) throws Exception {
        byte[] bytes = Files.readAllBytes(
            Paths.get(Churn.class.getResource("Churn$Copy00000.class").toURI()));
        String original = new String(bytes, StandardCharsets.ISO_8859_1);
        Budget budget = new Budget(arguments);
        for (int number = 1; budget.lasts(); number++) {
            use((LongUnaryOperator) new Loader().copy(original, number), number % 5);
            if (number % Integer.parseInt(arguments[1]) == 0)
                System.gc();
        }
    }
}
