import java.nio.file.Files;
import java.nio.file.Paths;

/** Does 50, 30 and 20 parts of its work under three methods. The second argument is the length of
 * an average call in microseconds. A CPU's speed varies, so the nanoseconds that each took are
 * written to the file that the third names. */
public class Split {
    static long spin(long x, long steps) {
        for (long i = 0; i < steps; i++)
            x = x * 31 + (x >>> 7);
        return x;
    }

    static long fifty(long x, long part) {
        return spin(x, 5 * part);
    }

    static long thirty(long x, long part) {
        return spin(x, 3 * part);
    }

    static long twenty(long x, long part) {
        return spin(x, 2 * part);
    }

    static double stepsPerMicrosecond() {
        long least = Long.MAX_VALUE;
        for (int i = 0; i < 200; i++) {
            long start = System.nanoTime();
            demo.Budget.sink = spin(start, 100_000);
            least = Math.min(least, System.nanoTime() - start);
        }
        return 100_000 * 1000.0 / least;
    }

    public static void main(String[] arguments) throws Exception {
        double part = stepsPerMicrosecond() * Integer.parseInt(arguments[1]) * 3 / 10;
        demo.Budget budget = new demo.Budget(arguments);
        long[] took = new long[3];
        for (long x = 1; budget.lasts(); demo.Budget.sink = x) {
            // Uneven rounds, so that they cannot keep step with the sampling.
            long steps = (long) (part * (0.75 + Math.random() / 2));
            for (int which = 0; which < 3; which++) {
                long before = budget.left();
                x = which == 0 ? fifty(x, steps) : which == 1 ? thirty(x, steps) : twenty(x, steps);
                took[which] += before - budget.left();
            }
        }
        Files.write(Paths.get(arguments[2]), java.util.Arrays.toString(took).getBytes());
        Thread.sleep(300); // a JVM that has ended cannot be read
    }
}
