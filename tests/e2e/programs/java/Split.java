/** Spends 50, 30 and 20 parts of its time under three methods. The second argument is the length
 * of an average call in microseconds. */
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

    public static void main(String[] arguments) throws InterruptedException {
        double part = stepsPerMicrosecond() * Integer.parseInt(arguments[1]) * 3 / 10;
        demo.Budget budget = new demo.Budget(arguments);
        for (long x = 1; budget.lasts(); demo.Budget.sink = x) {
            // Uneven rounds, so that they cannot keep step with the sampling.
            long steps = (long) (part * (0.75 + Math.random() / 2));
            x = fifty(x, steps);
            x = thirty(x, steps);
            x = twenty(x, steps);
        }
        Thread.sleep(300); // a JVM that has ended cannot be read
    }
}
